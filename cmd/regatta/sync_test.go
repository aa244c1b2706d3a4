//go:build integration

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/internal/controller/jobtemplate"
	"github.com/regatta-ml/regatta/test/fakeehpc"
)

// tenant has a fake E-HPC of its own, and the Secret "account" with its credentials.
type tenant struct {
	*platform
	server *fakeehpc.Server
}

func (p *platform) newTenant() *tenant {
	u := &tenant{platform: p, server: fakeehpc.Start(p)}
	u.options.EHPC = jobtemplate.Config{
		Enabled: true, Endpoints: []string{u.server.URL},
		ResyncInterval: 100 * time.Millisecond, InitialRetryDelay: 10 * time.Millisecond, ConsistencyTimeout: 10 * time.Second,
	}
	provider := u.server.FormatProvider(`, "assume_role": [{"role_arn": "acs:ram::1:role/r"}]`)
	u.must(u.Create(u.Context(), &corev1.Secret{Namespace: u.namespace, Name: "account", StringData: map[string]string{"provider": provider}}))
	u.Cleanup(func() {
		u.stop()
		var templates ehpc.JobTemplateList
		var events eventsv1.EventList
		ctx := context.WithoutCancel(u.Context())
		u.must(u.List(ctx, &templates, client.InNamespace(u.namespace)))
		u.must(u.List(ctx, &events, client.InNamespace(u.namespace)))
		output, _ := json.Marshal([]any{templates, events, u.logged.String()})
		fakeehpc.CheckNoCredentials(u, string(output))
	})
	return u
}

func (u *tenant) createTemplate(resourceFields string) *ehpc.JobTemplate {
	u.Helper()
	_, err := u.add(fmt.Sprintf(`{apiVersion: ehpc.alicloud.kubeform.com/v1alpha1, kind: JobTemplate, metadata: {name: job},
  spec: {providerRef: {name: account}, resource: {jobTemplateName: job, commandLine: "echo 'a b' *~+& é", %s}}}`, resourceFields))
	u.must(err)
	return &ehpc.JobTemplate{Namespace: u.namespace, Name: "job"}
}

// reloadTemplate returns false if the template does not exist.
func (u *tenant) reloadTemplate(template *ehpc.JobTemplate) bool {
	latest := &ehpc.JobTemplate{}
	err := u.Get(u.Context(), client.ObjectKeyFromObject(template), latest)
	u.must(client.IgnoreNotFound(err))
	if err == nil {
		*template = *latest
	}
	return err == nil
}

func (u *tenant) waitForCurrent(template *ehpc.JobTemplate) (id string) {
	u.Helper()
	u.await("the template is current", func() bool {
		exists := u.reloadTemplate(template)
		return exists && template.Status.Phase == ehpc.PhaseCurrent && template.Status.ObservedGeneration == template.Generation
	})
	return template.Status.ID
}

func (u *tenant) waitForResyncs() {
	previousCount := u.server.CountCalls("ListJobTemplates")
	u.await("several resyncs have run", func() bool { return u.server.CountCalls("ListJobTemplates") > previousCount+4 })
}

func TestATemplateIsCreatedEditedRepairedAndDeleted(t *testing.T) {
	u := newPlatform(t).newTenant()
	u.restart()
	template := u.createTemplate("mem: 1gb, queue: q, node: 2, reRunable: true, variables: '[{Demo:,Test:}]'")
	id := u.waitForCurrent(template)
	u.equal("the templates in E-HPC", u.server.GetTemplates("job"), []fakeehpc.Template{{
		"Id": id, "Name": "job", "CommandLine": "echo 'a b' *~+& é",
		"Mem": "1GB", "Node": "2", "Queue": "q", "ReRunable": "true", "Variables": "[{Demo:,Test:}]",
	}})
	u.equal("the spec", []string{template.Spec.Resource.ID, template.Spec.State.ID, *template.Spec.State.Mem}, []string{id, id, "1GB"})
	u.equal("the finalizers and conditions", []any{template.Finalizers, len(template.Status.Conditions)}, []any{[]string{ehpc.Finalizer}, 0})
	u.waitForResyncs()
	u.takeRequests(true)
	u.waitForResyncs()
	u.equal("the writes of a resync", []any{u.takeRequests(true), u.server.CountCalls("EditJobTemplate")}, "[[] 0]")

	// This also drops the ID and the state, as kubectl replace would.
	u.must(u.patch(template, "spec: {state: null, resource: {id: null, queue: null, reRunable: false, node: 4}}"))
	u.equal("the ID", u.waitForCurrent(template), id)
	remote := u.server.GetTemplates("job")[0]
	u.equal("the edited fields", []string{remote["Queue"], remote["ReRunable"], remote["Node"]}, []string{"", "false", "4"})

	u.server.WithData(func(data *fakeehpc.Data) { data.Templates = nil })
	u.await("the template is recreated", func() bool { return u.waitForCurrent(template) != id })
	recreated := u.server.GetTemplates("job")
	u.equal("the ID and the number of templates", []any{template.Spec.Resource.ID, len(recreated)}, []any{recreated[0]["Id"], 1})

	u.must(u.patch(template, "spec: {terminationPolicy: DoNotTerminate, updatePolicy: DoNotDestroy}"))
	u.equal("that the deletion is forbidden", apierrors.IsForbidden(u.Delete(u.Context(), template)), true)
	u.containsText(fmt.Sprint(u.patch(template, "spec: {resource: {id: other}}")), "cannot change while updatePolicy is DoNotDestroy")

	// A manifest with the old ID must not hide the recreated template from the deletion.
	u.must(u.patch(template, "spec: {terminationPolicy: Delete, updatePolicy: Destroy, resource: {id: "+id+"}}"))
	u.must(u.Delete(u.Context(), template))
	u.await("the template is deleted", func() bool { return !u.reloadTemplate(template) })
	u.equal("the remaining templates", len(u.server.GetTemplates("job")), 0)
}

func TestASyncBacksOffAndSurvivesACrashAfterTheCreation(t *testing.T) {
	u := newPlatform(t).newTenant()
	u.options.EHPC.ResyncInterval = time.Second
	u.server.SetFaults("ListJobTemplates", slices.Repeat([]string{"400 Throttling"}, 6)...)
	var isHanging atomic.Bool
	u.intercept = func(r *http.Request) {
		isWriteAfterCreation := r.Method != http.MethodGet && len(u.server.GetTemplates("job")) > 0
		if isWriteAfterCreation && isHanging.CompareAndSwap(false, true) {
			<-r.Context().Done()
		}
	}
	u.restart()
	template := u.createTemplate("")
	u.await("the operator's write hangs", isHanging.Load)
	u.restart()
	id := u.waitForCurrent(template)
	templates := u.server.GetTemplates("job")
	u.equal("the ID and the number of templates", []any{id, len(templates)}, []any{templates[0]["Id"], 1})

	var delay time.Duration
	u.server.WithData(func(data *fakeehpc.Data) {
		times := data.CallTimes["ListJobTemplates"]
		delay = times[6].Sub(times[5])
	})
	u.equal("that the retry delay grew", delay >= 160*time.Millisecond, true) // Load can only lengthen it.
}
