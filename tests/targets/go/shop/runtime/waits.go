package runtime

// #include <unistd.h>
import "C"

import (
	"sync"
	"syscall"
)

//go:noinline
func Lock(lock sync.Locker) {
	lock.Lock()
}

func Read() {
	var pipe [2]int
	syscall.Pipe(pipe[:])
	syscall.Read(pipe[0], make([]byte, 1))
}

func Call() {
	for {
		C.pause()
	}
}
