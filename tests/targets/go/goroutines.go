// goroutines SCENE [COUNT]: goroutines in known states. It obeys lines on its input, and answers each with "done".
//
//	stacks     makes the runtime's own dump, as a yardstick
//	collect    runs two collections, so that waiting goroutines are stamped
//	queue      starts three goroutines that wait behind the deadlock
//	wake       lets `restless` run once, and wait again
package main

import (
	"bufio"
	"fmt"
	"math/rand"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var (
	never, wakeUp, awake = make(chan int), make(chan int), make(chan int)
	accounts, audit      sync.Mutex
	settings             sync.RWMutex
	sink                 int
)

func receive(from chan int) {
	sink += <-from // line: receive
}

//go:noinline
func leak() {
	receive(never)
}

func lockBoth(first, second *sync.Mutex, bothHoldOne *sync.WaitGroup) {
	first.Lock()
	bothHoldOne.Done()
	bothHoldOne.Wait()
	second.Lock() // line: second lock
}

func restless() {
	for range wakeUp {
		awake <- 1
	}
}

//go:noinline
func descend(depth int, atBottom func()) {
	if depth == 0 {
		atBottom()
	} else {
		descend(depth-1, atBottom)
	}
	sink++
}

func hang(count int) {
	for i := 0; i < count; i++ {
		go leak() // line: leak
	}
	var bothHoldOne sync.WaitGroup
	bothHoldOne.Add(2)
	go lockBoth(&accounts, &audit, &bothHoldOne)
	go lockBoth(&audit, &accounts, &bothHoldOne)
	go restless()
}

func waitInEveryWay() {
	var group sync.WaitGroup
	group.Add(1)
	settings.Lock()
	condition := sync.NewCond(&sync.Mutex{})
	polled, writer, _ := os.Pipe()
	var blocking [2]int
	syscall.Pipe(blocking[:])
	for _, wait := range []func(){
		func() { make(chan int) <- 1 },
		func() { receive(nil) },
		func() { select {} },
		func() {
			select {
			case <-never:
			case <-time.After(time.Hour):
			}
		},
		func() { time.Sleep(time.Hour) },
		func() { group.Wait() },
		func() { settings.RLock() },
		func() { condition.L.Lock(); condition.Wait() },
		func() { polled.Read(make([]byte, 1)); writer.Close() },
		func() { syscall.Read(blocking[0], make([]byte, 1)) },
		func() { descend(30, leak) },
		func() { descend(12000, leak) },
	} {
		go wait()
	}
}

// Two chains of calls whose frames have equal sizes, and which end in the same wait. A torn read would mix them.

//go:noinline
func leftOuter(wait func()) { leftInner(wait) }

//go:noinline
func leftInner(wait func()) { descend(20, wait) }

//go:noinline
func rightOuter(wait func()) { rightInner(wait) }

//go:noinline
func rightInner(wait func()) { descend(20, wait) }

func alternate(wait func()) {
	for {
		leftOuter(wait)
		rightOuter(wait)
	}
}

func churn() {
	ball := make(chan int)
	for _, wait := range []func(){
		func() { ball <- 1 },
		func() { <-ball },
		func() { syscall.Syscall(syscall.SYS_GETPID, 0, 0, 0) },
		runtime.Gosched,
		func() { descend(rand.Intn(2000), runtime.Gosched) },
		func() { time.Sleep(time.Microsecond) },
		runtime.GC,
		func() { go descend(3, runtime.Gosched); runtime.Gosched() },
	} {
		for i := 0; i < 3; i++ {
			go alternate(wait)
		}
	}
}

func main() {
	count, _ := strconv.Atoi(os.Args[len(os.Args)-1])
	switch os.Args[1] {
	case "hang":
		hang(count)
	case "waits":
		hang(count)
		waitInEveryWay()
	case "deep":
		for i := 0; i < count; i++ {
			go descend(20, leak)
		}
	case "churn":
		churn()
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); fmt.Println("done") {
		switch input.Text() {
		case "stacks":
			text := make([]byte, 1<<20+count<<12)
			sink += runtime.Stack(text, true)
		case "collect":
			runtime.GC()
			runtime.GC()
		case "queue":
			for i := 0; i < 3; i++ {
				go accounts.Lock()
			}
		case "wake":
			wakeUp <- 1
			<-awake
		}
	}
}
