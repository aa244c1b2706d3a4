package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/bench/internal/meter"
)

const namespace = "default"

// plane is a control plane with an operator on it.
type plane struct {
	core     kubernetes.Interface
	custom   client.WithWatch
	operator *process.Process
}

func onFreshPlane[T any](ctx context.Context, c contender, measure func(*plane) (T, error)) (result T, err error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprint("regatta-plane-", time.Now().UnixNano())) // client-go caches certificates by path
	script := func(verb string) error {
		if output, err := exec.CommandContext(ctx, "bench/operator/plane", verb, dir).CombinedOutput(); err != nil {
			return fmt.Errorf("plane %s: %w\n%s", verb, err, output)
		}
		return nil
	}
	defer func() { err = errors.Join(err, script("down")) }()
	if err := script("up"); err != nil {
		return result, err
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	p, err := connect(ctx, kubeconfig, c.crds)
	if err != nil {
		return result, err
	}
	operator := exec.CommandContext(ctx, c.command[0], append(c.command[1:], "--kubeconfig", kubeconfig)...)
	if err := operator.Start(); err != nil {
		return result, err
	}
	defer func() {
		_ = operator.Process.Kill()
		_ = operator.Wait() // it was just killed
	}()
	p.operator = &process.Process{Pid: int32(operator.Process.Pid)}
	time.Sleep(6 * time.Second) // the API server slows creates for five seconds after a CRD is established
	return measure(p)
}

func connect(ctx context.Context, kubeconfig, crds string) (*plane, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	p := &plane{}
	if p.custom, err = client.NewWithWatch(config, client.Options{}); err != nil {
		return nil, err
	}
	config.ContentType = "application/vnd.kubernetes.protobuf"
	if p.core, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	files, err := filepath.Glob(filepath.Join(crds, "*_*.yaml"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		crd := &unstructured.Unstructured{}
		if err = errors.Join(err, yaml.Unmarshal(data, crd)); err == nil {
			err = p.custom.Create(ctx, crd)
		}
		if err != nil {
			return nil, err
		}
	}
	time.Sleep(time.Second) // for them to be served
	return p, err
}

// writes returns the API server's count of writes, apart from those with which the kubelet is played.
func (p *plane) writes(ctx context.Context) (float64, error) {
	writes, err := meter.CountWrites(ctx, p.core)
	maps.DeleteFunc(writes, func(kind string, _ float64) bool { return strings.HasPrefix(kind, "pods/status ") })
	return writes.Total(), err
}

// usage returns the operator's CPU time and its peak resident memory.
func (p *plane) usage() (cpu time.Duration, peakMiB int, err error) {
	times, err := p.operator.Times()
	if err != nil {
		return 0, 0, err
	}
	peak, err := meter.MiB(p.operator.Pid, "VmHWM")
	return time.Duration((times.User + times.System) * float64(time.Second)), int(peak), err
}
