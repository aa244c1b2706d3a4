package local

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// EngineVariable names the program that runs containers, where the first of docker and podman that works will not do.
const EngineVariable = "REGATTA_ENGINE"

// Engine is a Docker or Podman that has answered.
type Engine struct {
	Program string `json:"program"`
	// Podman goes by the answer, since a program called docker may be Podman's.
	Podman bool `json:"podman,omitempty"`
	// CPUs may be fewer than this machine's, if the engine is in a virtual one.
	CPUs int64 `json:"cpus"`
	// What it can limit, which depends on the cgroups that it is given.
	LimitsCPU    bool `json:"limitsCPU,omitempty"`
	LimitsMemory bool `json:"limitsMemory,omitempty"`
	LimitsPids   bool `json:"limitsPids,omitempty"`
}

func (e Engine) String() string {
	if e.Podman {
		return "Podman"
	}
	return "Docker"
}

// FindEngine returns the engine to use, or what is wrong with each that was tried.
func FindEngine(ctx context.Context) (*Engine, error) { return FindEngineNamed(ctx, "") }

// FindEngineNamed is FindEngine for the program that a workload has used before, unless that is empty or EngineVariable is set.
func FindEngineNamed(ctx context.Context, program string) (*Engine, error) {
	names := []string{"docker", "podman"}
	if name := cmp.Or(os.Getenv(EngineVariable), program); name != "" {
		names = []string{name}
	}
	var causes []string
	for _, name := range names {
		engine, err := askEngine(ctx, name)
		if err == nil {
			return engine, nil
		}
		causes = append(causes, err.Error())
	}
	return nil, errors.New(strings.Join(causes, "; "))
}

// engineInfo is what the command info prints: Podman's has Host, and Docker's the rest.
type engineInfo struct {
	Host *struct {
		CPUs              int64
		CgroupControllers []string
	}
	NCPU                     int64
	CPUCfsQuota, MemoryLimit bool
	ServerErrors             []string
}

func askEngine(ctx context.Context, name string) (*Engine, error) {
	program, err := exec.LookPath(name)
	if err == nil {
		program, err = filepath.Abs(program) // the node runs it in other directories
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not installed", name)
	}
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, program, "info", "--format", "{{json .}}")
	cmd.Stderr, cmd.WaitDelay = &complaint, time.Second
	out, err := cmd.Output()
	var info engineInfo
	switch err = cmp.Or(err, json.Unmarshal(out, &info)); {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s info gave no answer in %v", name, patience)
	case err != nil || len(info.ServerErrors) > 0: // some versions of Docker exit with 0 when there is no daemon
		said := cmp.Or(strings.Join(info.ServerErrors, " "), strings.TrimSpace(complaint.String()), fmt.Sprint(err))
		return nil, fmt.Errorf("%s info failed (%s)", name, strings.Join(strings.Fields(said), " "))
	case info.Host == nil:
		return &Engine{Program: program, CPUs: info.NCPU, LimitsCPU: info.CPUCfsQuota, LimitsMemory: info.MemoryLimit}, nil
	}
	has := func(controller string) bool { return slices.Contains(info.Host.CgroupControllers, controller) }
	return &Engine{Program: program, Podman: true, CPUs: info.Host.CPUs, LimitsCPU: has("cpu"), LimitsMemory: has("memory"), LimitsPids: has("pids")}, nil
}
