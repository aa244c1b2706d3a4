//go:build integration

package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/scheme"
	"k8s.io/client-go/rest"

	"github.com/regatta-ml/regatta/deploy"
	"github.com/regatta-ml/regatta/internal/local/controlplane"
)

// The server here has a CRD as a real one does that was killed just after it had accepted the names.
func TestAKindThatAKilledClusterLeftHalfInstalledIsEstablished(t *testing.T) {
	u := newUser(t)
	half := apiextensionsv1.CustomResourceDefinition{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "experiments.kubeflow.org"}
	manifest := []byte("metadata: {name: " + half.Name + "}")
	half.Annotations = map[string]string{"regatta.run/digest": fmt.Sprintf("%x", sha256.Sum256(manifest))}
	half.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{
		{Type: apiextensionsv1.NamesAccepted, Status: apiextensionsv1.ConditionTrue}, {Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionFalse},
	}
	var established atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/status") {
			body, err := io.ReadAll(r.Body)
			check(err)
			var written apiextensionsv1.CustomResourceDefinition
			_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &written)
			established.Store(err == nil && apihelpers.IsCRDConditionTrue(&written, apiextensionsv1.Established))
		}
		w.Header().Set("Content-Type", "application/json")
		check(json.NewEncoder(w).Encode(half))
	}))
	defer server.Close()
	plane := &controlplane.ControlPlane{Config: &rest.Config{Host: server.URL}, Client: shared.clientset}
	u.must(plane.Install(u.Context(), []deploy.CRD{{Name: half.Name, Manifest: manifest}}))
	u.equal("that it is established", established.Load(), true)
}
