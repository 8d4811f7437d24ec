// Kipper-task does one job for the monitor, as root, and ends.
package main

import (
	"kipper/controller/common/jail"
	"kipper/controller/task"
)

func main() { jail.Main(task.SetUp) }
