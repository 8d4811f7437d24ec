// Kipper-recorder stores and sends on what the controller sees. The monitor starts it.
package main

import (
	"kipper/controller/common/jail"
	"kipper/controller/recorder"
)

func main() { jail.Main(recorder.SetUp) }
