// Kipper-monitor is the controller's root process. `kipper run` becomes it.
package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"kipper/controller/common/calls"
	"kipper/controller/monitor"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/handoff"
	"kipper/controller/monitor/lifecycle"
)

func main() {
	// `kipper run` has left SIGHUP ignored. One that came before this is in time for the first load.
	reload, reopenLogs := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	signal.Notify(reopenLogs, syscall.SIGHUP)
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "kipper: error: start this program with `kipper run`")
		os.Exit(1)
	}
	path, options := os.Args[1], monitor.Options{Options: handoff.Options{KeepImages: os.Args[2]}, ReopenLogs: reopenLogs}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	var systemd lifecycle.Systemd
	go systemd.FeedWatchdog(ctx)

	var proven []byte
	serve := func(ctx context.Context, settings []byte, ready func()) error {
		systemd.Starting()
		defer context.AfterFunc(ctx, systemd.Pause)()
		// New settings that give no decoys give way to the old ones.
		options.NeedsDecoys = proven != nil && !bytes.Equal(proven, settings)
		options.Ready = func(mode string, check func() error) {
			proven = settings
			systemd.Ready("serving in "+mode+" mode", check)
			ready()
		}
		return monitor.Run(ctx, settings, options)
	}
	load := func() ([]byte, error) { return child.RunTask(ctx, calls.LoadSettings, path) }
	if err := (lifecycle.Controller{Load: load, Serve: serve}).Run(ctx, reload); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "kipper: error:", err)
		os.Exit(1)
	}
}
