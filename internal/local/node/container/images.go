package container

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
	"github.com/regatta-ml/regatta/internal/local/node/process"
)

const (
	// pullTimeout ends a pull from a registry that has stalled. The engines do not report whether a pull makes progress.
	pullTimeout = time.Hour
	// pullResultTTL is how long the result of a pull is reused, so that a job's retries do not each wait for the same error.
	pullResultTTL = 30 * time.Second
)

// image is the part of the output of the engine's image inspect that the node uses.
type image struct {
	ID     string
	Config struct {
		Entrypoint, Cmd  []string
		User, StopSignal string
	}
}

// fetchImage returns a container's image according to its imagePullPolicy.
func (e *Engine) fetchImage(ctx context.Context, rootUID types.UID, c *corev1.Container, onPull func()) (*image, *podruntime.SetupError) {
	newError := func(reason, format string, args ...any) *podruntime.SetupError {
		return &podruntime.SetupError{Container: c.Name, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	if c.Image == wellknown.PlaceholderImage {
		return nil, newError("InvalidImageName", "no image is named; specify one with --image or in the manifest, or omit --runtime container")
	}
	name, err := reference.ParseDockerRef(c.Image) // Unlike Podman, it defaults to Docker Hub.
	if err != nil {
		return nil, newError("InvalidImageName", "%q is not a valid image name: %v", c.Image, err)
	}
	cached, err := e.inspectImage(ctx, c.Image)
	mayUseCached := c.ImagePullPolicy != corev1.PullAlways || reference.Domain(name) == "localhost" // Podman names its builds so.
	switch {
	case cached != nil && mayUseCached:
		return cached, nil
	case c.ImagePullPolicy == corev1.PullNever:
		return nil, newError("ErrImageNeverPull", "%v does not have the image %s (%v), and its imagePullPolicy is Never; build or pull it",
			e.Engine, c.Image, err)
	}
	var pulled *image
	if err = e.pullOnce(ctx, pullKey{rootUID, name.String()}, cached != nil, onPull); err == nil {
		pulled, err = e.inspectImage(ctx, name.String())
	}
	if err == nil {
		return pulled, nil
	}
	// The API server defaults the policy to Always for the tag latest, so the user may mean an image that they have just built.
	tagged, isTagged := name.(reference.Tagged)
	if isLatest := isTagged && tagged.Tag() == "latest"; isLatest && cached != nil && ctx.Err() == nil {
		e.Note(fmt.Sprintf("the image %s could not be pulled, so the one on this machine is used; "+
			"imagePullPolicy: IfNotPresent skips the attempt", c.Image))
		return cached, nil
	}
	return nil, newError("ErrImagePull", "the image %s could not be pulled; check its name, or log %v in to its registry: %v",
		c.Image, e.Engine, err)
}

func (e *Engine) inspectImage(ctx context.Context, name string) (*image, error) {
	output, err := e.runCommand(ctx, []string{"image", "inspect", name})
	if err != nil {
		return nil, err
	}
	var images []image
	if err := json.Unmarshal(output, &images); err != nil || len(images) == 0 {
		return nil, fmt.Errorf("the output of %v's image inspect cannot be parsed", e.Engine)
	}
	return &images[0], nil
}

type pullKey struct {
	rootUID types.UID
	image   string
}

// pullState is the latest attempt to pull an image.
type pullState struct {
	lock    chan struct{} // It guards the other fields, and unlike a mutex can be awaited together with a context.
	endTime time.Time
	err     error
}

// pullOnce pulls an image, unless that was tried within pullResultTTL or, if isCached, at any time.
func (e *Engine) pullOnce(ctx context.Context, key pullKey, isCached bool, onPull func()) error {
	stored, _ := e.pulls.LoadOrStore(key, &pullState{lock: make(chan struct{}, 1)})
	state, _ := stored.(*pullState)
	select {
	case state.lock <- struct{}{}:
	default:
		onPull()
		select {
		case state.lock <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() { <-state.lock }()
	if isReusable := isCached || time.Since(state.endTime) < pullResultTTL; isReusable && !state.endTime.IsZero() {
		return state.err
	}
	e.Note("pulling the image " + key.image)
	onPull()
	err := e.pullImage(ctx, key.image)
	if ctx.Err() == nil { // A cancellation concerns only this pod, so the next one pulls again.
		state.endTime, state.err = time.Now(), err
	}
	return err
}

// pullImage runs the engine's client under the supervisor, so that the pull does not outlive the cluster.
func (e *Engine) pullImage(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, pullTimeout, errors.New("the pull timed out after an hour; pull the image manually first"))
	defer cancel()
	client := e.Supervisor.NewProcess(process.Config{Argv: []string{e.Program, "pull", "--quiet", name}, Env: e.Env, Dir: string(e.State)})
	err := e.runToCompletion(ctx, client)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// runToCompletion runs a container, and kills it if ctx is cancelled. If it fails, the error comes from its output.
func (e *Engine) runToCompletion(ctx context.Context, container podruntime.Container) error {
	var output bytes.Buffer
	if err := container.Start(ctx, &output); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { container.Stop(true) })()
	exit, _ := container.Wait() // A write to a buffer cannot fail.
	if exit.ExitCode != 0 {
		return e.parseError(output.String(), fmt.Errorf("exit status %d", exit.ExitCode))
	}
	return nil
}
