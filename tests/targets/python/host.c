/* A program that embeds the interpreter, and runs the code in its argument. */
#include <Python.h>

__attribute__((noinline)) static int run_plugin(const char *code)
{
    return PyRun_SimpleString(code) + 1;
}

int main(int count, char **arguments)
{
    Py_Initialize();
    return count == 2 && run_plugin(arguments[1]) ? 0 : 1;
}
