/* Calls work.go, which is linked in as an archive or as a shared library. */
void go_work(void);

int main(void)
{
    go_work();
    return 1;
}
