// Prints each return address of a call chain, and what Go's own runtime says of it.
package main

import (
	"fmt"
	"runtime"
)

type ledger[T any] struct{ entries []T }

//go:noinline
func report() {
	addresses := make([]uintptr, 8)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Printf("%x %s %s %d\n", frame.PC, frame.Function, frame.File, frame.Line)
	}
}

func innermost() { report() }

func cold() { innermost() }

//go:noinline
func (l *ledger[T]) post() { cold() }

func main() { (&ledger[int]{}).post() }
