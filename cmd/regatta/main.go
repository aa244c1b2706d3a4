// Regatta trains models and tunes hyperparameters from Kubernetes manifests, on this machine or on a cluster.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/regatta-ml/regatta/internal/cli"
	"github.com/regatta-ml/regatta/internal/local/cluster"
	"github.com/regatta-ml/regatta/internal/local/controlplane"
)

func main() {
	cluster.Main(os.Args[1:])

	// The client libraries log what they then retry or return.
	klog.SetLogger(logr.Discard())
	log.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	// A closing terminal can send SIGHUP twice, so it stays handled. Under nohup it stays ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		go func() {
			<-hangups
			stop()
		}()
	}
	// A write to a closed pipe then returns EPIPE instead of ending the process, so the command can stop its pods gracefully.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(cli.Run(ctx, cli.Environment{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Validate: controlplane.Validate}, os.Args[1:]))
}
