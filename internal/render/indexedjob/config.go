// Package indexedjob renders a JobRun as Indexed Jobs. The elements of its array are divided into batches, and each batch is a Job.
package indexedjob

import (
	"fmt"
	"os/user"
	"runtime"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/api/problem"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
)

// Config holds the administrator's settings for JobRuns. The zero value suits a cluster.
type Config struct {
	// Users maps each runasUser to its ID, as NAME=UID or NAME=UID:GID.
	Users []string `json:"users,omitempty"`
	// Priorities maps each priority, from 0 to 9, to its WorkloadPriorityClass in Kueue, as NUMBER=CLASS.
	Priorities []string `json:"priorities,omitempty"`
	// GPUResource replaces nvidia.com/gpu.
	GPUResource string `json:"gpuResource,omitempty"`

	// MaxPods replaces defaultMaxPods as the number of pods, pending or running, of a JobRun that sets no parallelism.
	MaxPods int `json:"-"`
	// Loopback is true if all pods are processes of one machine, which has no queues and orders pods by their own priority.
	Loopback bool `json:"-"`
	// LocalUser is the user that all pods run as, if there is one.
	LocalUser string `json:"-"`
	// Offline accepts any user and priority, for a client that cannot read the cluster's settings.
	Offline bool `json:"-"`
}

// NewLocalConfig returns the settings of this machine. Its MaxPods keeps every CPU busy between two syncs of the Job controller.
func NewLocalConfig() Config {
	c := Config{MaxPods: 16 * runtime.NumCPU(), Loopback: true}
	if current, err := user.Current(); err == nil {
		c.LocalUser = current.Username
	}
	return c
}

// Validate returns an error for the first malformed entry of Users or Priorities.
func (c Config) Validate() error {
	for _, entry := range c.Users {
		_, id, _ := strings.Cut(entry, "=")
		if _, _, ok := parseUserID(id); !ok {
			return fmt.Errorf("invalid --hpc-user %q; use NAME=UID or NAME=UID:GID", entry)
		}
	}
	for _, entry := range c.Priorities {
		priority, class, _ := strings.Cut(entry, "=")
		isDigit := len(priority) == 1 && "0" <= priority && priority <= "9"
		if !isDigit || !kueue.IsValidName(class) {
			return fmt.Errorf("invalid --hpc-priority %q; use NUMBER=CLASS, with a number from 0 to 9", entry)
		}
	}
	return nil
}

// lookUpEntry returns the value of key in a list of KEY=VALUE entries, or "".
func lookUpEntry(entries []string, key any) string {
	for _, entry := range entries {
		if value, ok := strings.CutPrefix(entry, fmt.Sprint(key, "=")); ok {
			return value
		}
	}
	return ""
}

func parseUserID(id string) (uid, gid *int64, ok bool) {
	userText, groupText, hasGroup := strings.Cut(id, ":")
	userID, userErr := strconv.ParseUint(userText, 10, 31)
	if !hasGroup {
		return new(int64(userID)), nil, userErr == nil
	}
	groupID, groupErr := strconv.ParseUint(groupText, 10, 31)
	return new(int64(userID)), new(int64(groupID)), userErr == nil && groupErr == nil
}

// Check returns the fields of a JobRun and its parsed template that these settings cannot satisfy.
func (c Config) Check(run *regatta.JobRun, job batch.Job) (problems problem.List) {
	if run.Spec.DecodeError != "" {
		problems.Addf("spec", "%s", run.Spec.DecodeError)
		return problems
	}
	switch {
	case job.User == "", job.User == c.LocalUser, c.Offline, lookUpEntry(c.Users, job.User) != "":
	case c.Loopback:
		problems.Addf("runasUser", "everything on this machine runs as you, not as %q; remove the field", job.User)
	default:
		problems.Addf("runasUser", "user %q has no UID; remove the field, or add one with regatta install --hpc-user NAME=UID", job.User)
	}
	checkVariable := func(field, name string) {
		if reservedVariable.MatchString(name) {
			problems.Addf(field, "%s is a reserved variable; remove it", name)
		}
	}
	for _, variable := range job.Variables {
		checkVariable("variables", variable.Name)
	}
	for _, variable := range run.Spec.Env {
		checkVariable("env", variable.Name)
	}
	if c.Loopback {
		return problems
	}

	if run.Spec.Image == "" {
		problems.Addf("image", "missing; on a cluster, set it in the JobRun or with regatta run --image")
	}
	if job.Queue != "" && !kueue.IsValidName(job.Queue) {
		problems.Addf("queue", "%q cannot be a LocalQueue; %s", job.Queue, kueue.NameRule)
	}
	switch priority := ptr.Deref(job.Priority, 0); {
	case priority == 0:
	case job.Queue == "":
		problems.Addf("priority", "requires a queue; set queue, or remove priority")
	case lookUpEntry(c.Priorities, priority) == "" && !c.Offline:
		problems.Addf("priority", "%d has no priority class; remove it, or add one with regatta install --hpc-priority %[1]d=CLASS", priority)
	}
	return problems
}
