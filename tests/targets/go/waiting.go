// Takes the place of work.go: leaks three goroutines, and sleeps.
package main

import "time"

func Work() {
	never := make(chan int)
	for i := 0; i < 3; i++ {
		go func() { <-never }()
	}
	println("ready")
	time.Sleep(time.Hour)
}

func main() {
	Work()
}
