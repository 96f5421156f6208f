// Works in Work > outer > inner, which is inlined > spin. It can be built in every mode, and imports nothing, so that
// only the runtime has to be compiled.
package main

var sink int

//go:noinline
func spin() {
	for i := 0; i < 100000; i++ {
		sink += i * sink
	}
}

func inner() {
	spin()
}

//go:noinline
func outer() {
	inner()
	sink++
}

//go:noinline
func Work() {
	println("ready")
	for {
		outer()
	}
}

func main() {
	Work()
}
