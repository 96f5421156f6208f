/* A library whose own thread calls Python. */
void *call_for_ever(int (*callback)(void *));

void *call_for_ever(int (*callback)(void *))
{
    while (!callback(0))
        continue;
    return 0;
}
