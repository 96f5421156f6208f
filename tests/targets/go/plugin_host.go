// plugin_host PLUGIN: calls its Work.
package main

import (
	"os"
	"plugin"
)

func main() {
	library, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	work, _ := library.Lookup("Work")
	work.(func())()
}
