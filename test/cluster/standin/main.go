// Standin plays the programs that the suite needs in pods. Its image has nothing else, not even a shell.
//
//	print|file|json|events|serve|push X STEPS PAUSE [PATH]   reports a loss of X+STEPS-1, and so on down to X
//	collect PATH TRIAL [ARG...]    waits for the end of such a file, and pushes it
//	intrude TRIAL                  says whether it may write and read a trial's metrics
//	hog                            fills 1 GiB of memory
//	old-db                         is a DB manager that knows a loss of 7 and of 9 for every trial
//
// $ADDRESS may say where to serve or push.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/proto/tensorboardpb"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// push connects afresh and does not try again, like Katib's SDK.
func push(trial string, values ...string) error {
	db := must(dbmanager.NewClient(cmp.Or(os.Getenv("ADDRESS"), wellknown.DBManagerAddress)))
	defer db.Close()
	var samples []parse.Sample
	for _, value := range values {
		samples = append(samples, parse.Sample{Time: time.Now().Truncate(time.Second), Name: "loss", Value: value})
	}
	return db.Report(context.Background(), trial, samples...)
}

func main() {
	switch mode, args := os.Args[1], os.Args[2:]; mode {
	case "collect":
		text := ""
		for ; !strings.HasSuffix(text, "end\n"); time.Sleep(50 * time.Millisecond) {
			data, _ := os.ReadFile(args[0])
			text = string(data)
		}
		time.Sleep(5 * time.Second) // longer than other containers get after the primary one
		check(push(args[1], strings.Fields(strings.NewReplacer("loss=", "", "end", "").Replace(text))...))
	case "hog":
		fmt.Println("loading everything")
		fmt.Println(len(slices.Repeat([]byte{1}, 1<<30)))
	case "intrude":
		_, err := must(dbmanager.NewClient(wellknown.DBManagerAddress)).GetSamples(context.Background(), args[0])
		fmt.Printf("write %v, read %v\n", status.Code(push(args[0], "-1")), status.Code(err))
	case "old-db":
		listener := must(new(net.ListenConfig).Listen(context.Background(), "tcp", fmt.Sprint(":", wellknown.DBManagerPort)))
		check(dbmanager.Serve(context.Background(), listener, oldDB{}))
	default:
		train(mode, must(strconv.Atoi(args[0])), must(strconv.Atoi(args[1])), must(time.ParseDuration(args[2])), args[len(args)-1])
	}
}

func train(mode string, x, steps int, pause time.Duration, path string) {
	out := os.Stdout
	var gauge atomic.Int64
	switch mode {
	case "events":
		out = must(os.Create(filepath.Join(path, "events.out.tfevents.1")))
	case "file", "json":
		out = must(os.Create(path))
	case "serve":
		http.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "# TYPE loss gauge\nloss %d\n", gauge.Load())
		})
		go func() { log.Fatal(http.ListenAndServe(cmp.Or(os.Getenv("ADDRESS"), ":8080"), nil)) }()
		time.Sleep(pause)
	}
	for loss := x + steps - 1; loss >= x; loss-- {
		switch mode {
		case "push":
			check(push(os.Getenv("KATIB_TRIAL_NAME"), strconv.Itoa(loss)))
		case "serve":
			gauge.Store(int64(loss))
		case "json":
			fmt.Fprintf(out, "{\"loss\": %d}\n", loss)
		case "events":
			must(out.Write(encodeEventRecord(loss)))
		default:
			fmt.Fprintf(out, "loss=%d\n", loss)
		}
		time.Sleep(pause)
	}
	if mode == "file" {
		fmt.Fprintln(out, "end")
	}
}

// encodeEventRecord returns the TensorBoard record of one loss.
func encodeEventRecord(loss int) []byte {
	value := &tensorboardpb.Summary_Value{Tag: new("loss"), SimpleValue: new(float32(loss))}
	event := &tensorboardpb.Event{Summary: &tensorboardpb.Summary{Value: []*tensorboardpb.Summary_Value{value}}}
	return sidecar.FrameRecord(must(proto.Marshal(event)))
}

type oldDB struct{}

func (oldDB) Report(context.Context, net.Addr, string, []parse.Sample) error {
	return dbmanager.ErrPermissionDenied
}

func (oldDB) GetSamples(context.Context, net.Addr, string) ([]parse.Sample, error) {
	return []parse.Sample{{Time: time.Unix(1, 0), Name: "loss", Value: "9"}, {Time: time.Unix(2, 0), Name: "loss", Value: "7"}}, nil
}
