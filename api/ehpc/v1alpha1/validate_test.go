package v1alpha1

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// The webhook calls each of the three checks, and needs no cluster until it is started.
func TestTheChecksThroughTheWebhook(t *testing.T) {
	scheme := runtime.NewScheme()
	_ = AddToScheme(scheme)
	mgr, err := manager.New(&rest.Config{Host: "127.0.0.1:0"}, manager.Options{Scheme: scheme, Metrics: server.Options{BindAddress: "0"}})
	if err == nil {
		err = new(JobTemplate).SetupWebhookWithManager(mgr)
	}
	if err != nil {
		t.Fatal(err)
	}
	object := func(name, id, more string) string {
		return fmt.Sprintf(`{"apiVersion": %q, "kind": "JobTemplate", "spec": {"resource": {"commandLine": "x", "jobTemplateName": %q, "id": %q} %s}}`, SchemeGroupVersion, name, id, more)
	}
	const allowed, synced, kept = `"allowed":true`, `, "providerRef": {"name": "p"}`, `, "updatePolicy": "DoNotDestroy"`
	for _, c := range [][4]string{
		{"CREATE", "null", object("a b", "", ""), allowed},
		{"CREATE", "null", object("a b", "", synced), "E-HPC refuses"},
		{"CREATE", "null", object("", "", `, "backendRef": {"name": "b"}`), "no state to keep"},
		{"UPDATE", object("a", "1", ""), object("a", "2", ""), allowed},
		{"UPDATE", object("a", "", kept), object("a", "2", kept), allowed},
		{"UPDATE", object("a", "1", kept), object("a", "2", kept), "cannot change"},
		{"DELETE", object("a", "1", ""), "null", allowed},
		{"DELETE", object("a", "1", `, "terminationPolicy": "DoNotTerminate"`), "null", ProtectedMessage},
	} {
		review := fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"operation": %q, "oldObject": %s, "object": %s}}`, c[0], c[1], c[2])
		request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/validate-ehpc-alicloud-kubeform-com-v1alpha1-jobtemplate", strings.NewReader(review)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/json")
		if mgr.GetWebhookServer().WebhookMux().ServeHTTP(reply, request); !strings.Contains(reply.Body.String(), c[3]) {
			t.Errorf("%s gave %s", c, reply.Body)
		}
	}
}
