// Waits in a package whose path has no domain, and whose name is that of one of Go's.
package main

import (
	"fmt"
	"shop/runtime"
	"sync"
	"time"
)

// Its method Lock is a wrapper that the compiler writes.
type guarded struct {
	count int
	sync.Locker
}

func main() {
	var mutex sync.Mutex
	mutex.Lock()
	go runtime.Lock(guarded{Locker: &mutex})
	go runtime.Read()
	go runtime.Call()
	fmt.Println("ready")
	time.Sleep(time.Hour)
}
