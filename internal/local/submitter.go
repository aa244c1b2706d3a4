package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/local/hostproc"
)

// SubmitterContext is what the processes of a workload inherit from the command that submitted it. It never enters etcd.
type SubmitterContext struct {
	// Dir and Env are bytes because they need not be UTF-8, which JSON would silently replace.
	Dir        []byte              `json:"dir"`
	Env        [][]byte            `json:"env"`
	Attributes hostproc.Attributes `json:"attributes"`
}

// GetSubmitterContext returns the context of this process.
func GetSubmitterContext(ctx context.Context) (SubmitterContext, error) {
	submitter, err := GetDirectoryAndEnvironment()
	if err != nil {
		return submitter, err
	}
	submitter.Attributes, err = hostproc.GetAttributes(ctx)
	return submitter, err
}

// GetDirectoryAndEnvironment returns the context of this process without its Attributes, which take a child process to read.
func GetDirectoryAndEnvironment() (SubmitterContext, error) {
	dir, err := os.Getwd()
	if err != nil {
		return SubmitterContext{}, fmt.Errorf("the working directory cannot be determined: %w", err)
	}
	submitter := SubmitterContext{Dir: []byte(dir)}
	for _, variable := range os.Environ() {
		submitter.Env = append(submitter.Env, []byte(variable))
	}
	return submitter, nil
}

// StoredContext is the context of an object that an earlier release detached, as it is kept in the state directory.
type StoredContext struct {
	SubmitterContext
	Object corev1.ObjectReference `json:"object"`
	// StatePath is the resolved path of the state directory at the time of the submission.
	StatePath []byte `json:"statePath"`
}

// GetContextPath returns the file that holds the context of the object with a UID.
func (s State) GetContextPath(uid types.UID) string { return s.Path(ContextsDir, string(uid)) }

// ReadContext returns the stored context of the object with a UID.
func (s State) ReadContext(uid types.UID) (StoredContext, error) {
	var stored StoredContext
	data, err := os.ReadFile(s.GetContextPath(uid))
	if err != nil {
		return stored, err
	}
	err = json.Unmarshal(data, &stored)
	return stored, err
}

// RemoveContext deletes the context of the object with a UID, if there is one.
func (s State) RemoveContext(uid types.UID) error {
	if err := os.Remove(s.GetContextPath(uid)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
