package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

// pushLosses is the command push. It reports to an address each of the values after it.
func pushLosses() {
	db, err := dbmanager.NewClient(os.Args[1])
	check(err)
	for _, value := range os.Args[2:] {
		loss, undeclared := parse.Sample{Name: "loss", Value: value}, parse.Sample{Name: "undeclared", Value: "x"}
		check(db.Report(context.Background(), os.Getenv(v1beta1.EnvTrialName), loss, undeclared))
	}
}

// serveLoss is the command serve. It serves a loss on a port until that has been scraped.
func serveLoss() {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+os.Args[1])
	check(err)
	served := make(chan struct{}, 2)
	go func() {
		check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, "loss", os.Args[2])
			served <- struct{}{}
		})))
	}()
	<-served
	<-served // A second request proves that the first reply has arrived.
}
