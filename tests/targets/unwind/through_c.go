// through_c spin|block: Go calls C, which calls Go, which calls C.
package main

/*
#include <unistd.h>

extern void middle(int);

static volatile int sink;

__attribute__((noinline, weak)) void c_outer(int block)
{
	middle(block);
	sink++;
}

__attribute__((noinline, weak)) void c_inner(int block)
{
	for (write(1, "ready\n", 6);; sink++)
		if (block)
			read(0, &block, 1);
}
*/
import "C"
import "os"

//export middle
func middle(block C.int) {
	C.c_inner(block)
}

func main() {
	C.c_outer(map[string]C.int{"spin": 0, "block": 1}[os.Args[1]])
}
