// chain spin|block|collect: outer calls middle calls inner, which keeps doing that.
package main

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
)

var sink int

//go:noinline
func spin() {
	for i := 0; i < 1000; i++ {
		sink += i
	}
}

//go:noinline
func inner(mode string) {
	fmt.Println("ready")
	for {
		switch mode {
		case "spin":
			spin()
		case "block":
			syscall.Read(0, make([]byte, 1))
		case "collect":
			runtime.GC()
			sink += time.Now().Nanosecond()
		}
	}
}

//go:noinline
func middle(mode string) {
	inner(mode)
	sink++
}

//go:noinline
func outer(mode string) {
	middle(mode)
	sink++
}

func main() {
	runtime.LockOSThread()
	outer(os.Args[1])
}
