// Makes work.go a program with cgo, or a library for C.
package main

import "C"

//export go_work
func go_work() {
	Work()
}
