/* C functions whose names look like those of Fortran and Ada. */
static int helper_(void)
{
    return 1;
}

int foo__bar(void)
{
    return helper_();
}

void count_(void)
{
    foo__bar();
}
