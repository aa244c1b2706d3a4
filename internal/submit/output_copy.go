package submit

import (
	"context"
	"errors"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// TrialOutput is the output directory of a trial. Experiment is nil if the trial has none.
type TrialOutput struct {
	Experiment *v1beta1.Experiment
	Trial      *v1beta1.Trial
	Output     *v1beta1.TrialOutput
}

// StreamOutput writes what outputdir.WriteArchive does for relativePath in source. config must be that of s.Client.
func (s *Submitter) StreamOutput(ctx context.Context, config *rest.Config, source TrialOutput, relativePath string, out io.Writer) error {
	render, err := s.newOutputRenderer(source.Experiment)
	if err != nil {
		return err
	}
	template, err := render.NewReaderPod(source.Trial, source.Output)
	if err != nil {
		return err
	}
	return s.withOutputPod(ctx, outputPod{render, source.Trial.Namespace, source.Output.ClaimName, template}, func(pod *corev1.Pod) error {
		command := []string{template.Spec.Containers[0].Command[0], outputdir.ArchiveCommand, source.Output.MountPath, relativePath}
		executor, err := newExecutor(config, pod, command)
		if err != nil {
			return err
		}
		var errorOutput strings.Builder
		err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: out, Stderr: &errorOutput})
		if err != nil && ctx.Err() == nil && errorOutput.Len() > 0 {
			return errors.New(strings.TrimSpace(errorOutput.String()))
		}
		return err
	})
}

// newExecutor prefers WebSockets, which pass through more proxies than SPDY does.
func newExecutor(config *rest.Config, pod *corev1.Pod, command []string) (remotecommand.Executor, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	options := &corev1.PodExecOptions{Container: trialtemplate.OutputContainer, Command: command, Stdout: true, Stderr: true}
	url := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	webSocket, webSocketErr := remotecommand.NewWebSocketExecutor(config, "GET", url.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(config, "POST", url)
	if err := errors.Join(webSocketErr, spdyErr); err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}
