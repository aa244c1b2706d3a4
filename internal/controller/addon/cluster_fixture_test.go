//go:build integration || faults

package addon

// These tests share one in-process control plane, and run sequentially because only one KueueOperator can be active.
// They simulate the components' controllers, and serve the chart in testdata on loopback.

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/tidwall/gjson"
	"helm.sh/helm/v4/pkg/chart/common"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/registry"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/deploy"
	"github.com/regatta-ml/regatta/internal/kube/managerconfig"
	"github.com/regatta-ml/regatta/internal/local/controlplane"
)

// testTimeout bounds every wait. No test depends on how long an operation takes.
const testTimeout = 90 * time.Second

var clusterConfig *rest.Config

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, dir := context.Background(), must(os.MkdirTemp("", "regatta-addons"))
	defer os.RemoveAll(dir)
	mustSucceed(os.Chdir(dir))
	mustSucceed(os.Setenv("HELM_CONFIG_HOME", dir)) // The tests must not read the user's credentials.
	mustSucceed(os.Setenv("DOCKER_CONFIG", dir))
	cert, key, err := certutil.GenerateSelfSignedCertKey("plane", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	mustSucceed(err)
	mustSucceed(os.WriteFile("identity.pem", append(cert, key...), 0o600))
	options := controlplane.Options{DataDir: "etcd", IdentityFile: "identity.pem", Deployments: true, Fatal: mustSucceed}
	started := must(controlplane.Start(ctx, options))
	mustSucceed(started.Install(ctx, []deploy.CRD{{Name: "kueueoperators.cache.kannon92", Manifest: deploy.KueueOperatorCRD}}))
	mustSucceed(started.StartControllers(ctx))
	clusterConfig = started.Config
	m.Run()
}

// clusterFixture is a client of the control plane, with an add-on controller and a server for charts.
type clusterFixture struct {
	*testing.T
	client.WithWatch
	id             string
	server         *httptest.Server
	operator       *v1.KueueOperator
	stopController func()
	isWebhookDown  atomic.Bool

	mu          sync.Mutex
	chartsByTag map[string][]byte
	writes      []string
}

var fixtureCount int

func newClusterFixture(t *testing.T) *clusterFixture {
	f := newIdleClusterFixture(t)
	var simulator sync.WaitGroup
	simulator.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) { f.simulateControllers(ctx, components...) }, 100*time.Millisecond)
	})
	t.Cleanup(simulator.Wait)
	return f.restartController()
}

func newIdleClusterFixture(t *testing.T) *clusterFixture {
	fixtureCount++
	f := &clusterFixture{T: t, id: fmt.Sprint("t", fixtureCount), chartsByTag: map[string][]byte{}, stopController: func() {}}
	f.WithWatch = must(client.NewWithWatch(clusterConfig, client.Options{Scheme: newScheme(), FieldOwner: "test"}))
	f.operator = &v1.KueueOperator{Namespace: v1.Namespace, Name: f.id}
	f.server = httptest.NewTLSServer(f)
	f.publishChart("1.0.0", nil)
	t.Cleanup(func() {
		f.stopController()
		f.server.Close()
		ctx := context.WithoutCancel(t.Context())
		removeFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
		mustSucceed(client.IgnoreNotFound(f.Patch(ctx, f.operator, removeFinalizers)))
		mustSucceed(f.DeleteAllOf(ctx, &v1.KueueOperator{}, client.InNamespace(v1.Namespace)))
		mustSucceed(f.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(v1.Namespace)))
	})
	return f
}

// publishChart serves the test chart under tag, with additional files.
func (f *clusterFixture) publishChart(tag string, files map[string]string) {
	source := loadTestChart()
	for name, text := range files {
		source.Files = append(source.Files, &common.File{Name: name, Data: []byte(text)})
	}
	f.serveArchive(tag, must(os.ReadFile(must(chartutil.Save(source, f.TempDir())))))
}

func (f *clusterFixture) serveArchive(tag string, archive []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.chartsByTag[tag] = archive
}

// ServeHTTP implements an OCI registry, a web server with chart archives, and the conversion webhook.
func (f *clusterFixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/convert" && !f.isWebhookDown.Load() {
		var review apiextensionsv1.ConversionReview
		mustSucceed(json.NewDecoder(r.Body).Decode(&review))
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, item := range review.Request.Objects {
			var o unstructured.Unstructured
			mustSucceed(o.UnmarshalJSON(item.Raw))
			o.SetAPIVersion(review.Request.DesiredAPIVersion)
			o.Object["converted"], item.Raw = true, nil
			item.Object = &o
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, item)
		}
		w.Header().Set("Content-Type", "application/json")
		mustSucceed(json.NewEncoder(w).Encode(review))
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	hash := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	for tag, archive := range f.chartsByTag {
		const manifestType = "application/vnd.oci.image.manifest.v1+json"
		config := []byte(`{"name": "standin"}`)
		manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "config": {"mediaType": %q, "digest": %q, "size": %d},
			"layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`,
			registry.ConfigMediaType, hash(config), len(config), registry.ChartLayerMediaType, hash(archive), len(archive))
		files := map[string][]byte{tag: manifest, hash(manifest): manifest, hash(config): config, hash(archive): archive, tag + ".tgz": archive}
		if data := files[path.Base(r.URL.Path)]; data != nil {
			w.Header().Set("Content-Type", manifestType)
			w.Header().Set("Content-Length", fmt.Sprint(len(data)))
			w.Header().Set("Docker-Content-Digest", hash(data))
			_, _ = w.Write(data)
			return
		}
	}
	http.NotFound(w, r)
}

// simulateControllers rolls out each Deployment whose image is not "broken", and then sets the caBundles as its pod would.
// It ignores failed writes, because its callers repeat it.
func (f *clusterFixture) simulateControllers(ctx context.Context, simulated ...*component) {
	for _, c := range simulated {
		var d appsv1.Deployment
		err := f.Get(ctx, client.ObjectKey{Namespace: c.getNamespace(), Name: c.name + "-" + f.id}, &d)
		if err != nil || strings.Contains(d.Spec.Template.Spec.Containers[0].Image, "broken") {
			continue
		}
		if count := *d.Spec.Replicas; d.Status.ObservedGeneration != d.Generation {
			d.Status = appsv1.DeploymentStatus{
				ObservedGeneration: d.Generation, Replicas: count, UpdatedReplicas: count, ReadyReplicas: count, AvailableReplicas: count,
			}
			_ = f.Status().Update(ctx, &d)
		}
		caBundle := base64.StdEncoding.EncodeToString(must(certutil.EncodeCertificates(f.server.Certificate())))
		for _, o := range []object{f.newObject(c.name, "hook"), f.newObject(c.name, "crd")} {
			if err := f.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil {
				continue
			}
			if configs := getClientConfigs(o); len(configs) > 0 && configs[0] != nil && configs[0]["caBundle"] == nil {
				configs[0]["caBundle"] = caBundle
				_ = f.Update(ctx, o)
			}
		}
	}
}

// restartController replaces the controller with one that has no in-memory state.
func (f *clusterFixture) restartController() *clusterFixture {
	f.stopController()
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() { f.runController(ctx, f.recordWrites) })
	f.stopController = func() {
		cancel()
		running.Wait()
	}
	return f
}

// runController runs the add-on controller until ctx ends.
func (f *clusterFixture) runController(ctx context.Context, wrap transport.WrapperFunc) {
	config, options := rest.CopyConfig(clusterConfig), managerconfig.ServingOptions{}.NewManagerOptions("", "")
	config.Wrap(wrap)
	options.Controller.SkipNameValidation = new(true)
	if err := Run(ctx, config, f.server.Client().Transport, options); ctx.Err() == nil {
		f.Errorf("the controller exited unexpectedly: %v", err)
	}
}

func (f *clusterFixture) recordWrites(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(r *http.Request) (*http.Response, error) {
		f.mu.Lock()
		if r.URL.Query().Has("dryRun") {
			f.writes = append(f.writes, "DRY "+r.URL.Path)
		} else if r.Method != http.MethodGet {
			f.writes = append(f.writes, r.Method+" "+r.URL.Path)
		}
		f.mu.Unlock()
		return next.RoundTrip(r)
	})
}

// takeWrites returns the writes since the previous call that contain fragment.
func (f *clusterFixture) takeWrites(fragment string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	taken := slices.DeleteFunc(f.writes, func(write string) bool { return !strings.Contains(write, fragment) })
	f.writes = nil
	return taken
}

// formatSection returns a section of a spec as YAML. Its chart follows the image's tag, unless extraFields names another.
func (f *clusterFixture) formatSection(name, tag, values, extraFields string) string {
	if !strings.Contains(extraFields, "chart:") {
		extraFields += ", chart: 'oci://" + f.server.Listener.Addr().String() + "/charts/standin'"
	}
	imageField := "image"
	if name == "jobSet" {
		imageField = "jobSetImage"
	}
	return fmt.Sprintf("%s: {%s: 'r.test:5000/x:%s', values: {id: %s, conversionURL: '%s/convert', %s}, %s},",
		name, imageField, tag, f.id, f.server.URL, values, strings.TrimPrefix(extraFields, ","))
}

// setSpec creates the KueueOperator with sections, or replaces its spec.
func (f *clusterFixture) setSpec(sections ...string) *clusterFixture {
	mustSucceed(f.trySetSpec(sections...))
	return f
}

func (f *clusterFixture) trySetSpec(sections ...string) error {
	spec := must(yaml.YAMLToJSON([]byte("{" + strings.Join(sections, " ") + "}")))
	if f.operator.UID == "" {
		mustSucceed(json.Unmarshal(spec, &f.operator.Spec))
		return f.Create(f.Context(), f.operator)
	}
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/spec", "value": %s}]`, spec)
	return f.Patch(f.Context(), f.operator, client.RawPatch(types.JSONPatchType, patch))
}

func (f *clusterFixture) waitUntil(description string, condition func() bool) {
	f.Helper()
	err := wait.PollUntilContextTimeout(f.Context(), 50*time.Millisecond, testTimeout, true,
		func(context.Context) (bool, error) { return condition(), nil })
	if err != nil {
		f.Fatalf("timed out waiting until %s; the status is %+v", description, f.operator.Status)
	}
}

// fetchReadiness reloads operator, and returns getReadiness of it.
func (f *clusterFixture) fetchReadiness(operator *v1.KueueOperator) string {
	latest := &v1.KueueOperator{}
	mustSucceed(f.Get(f.Context(), client.ObjectKeyFromObject(operator), latest))
	*operator = *latest
	return getReadiness(operator)
}

// waitForReason waits until the Ready condition has reason, and a message that contains each of fragments.
func (f *clusterFixture) waitForReason(reason string, fragments ...string) {
	f.Helper()
	f.waitUntil(fmt.Sprint("Ready has the reason ", reason, fragments), func() bool {
		actual := f.fetchReadiness(f.operator)
		isMissing := func(fragment string) bool { return !strings.Contains(actual, fragment) }
		return strings.HasPrefix(actual, reason+":") && !slices.ContainsFunc(fragments, isMissing)
	})
}

func (f *clusterFixture) getVersions() string {
	return f.operator.Status.KueueVersion + "," + f.operator.Status.JobSetVersion + "," + f.operator.Status.LeaderWorkerSetVersion
}

// objectKinds maps the short name of each object in the test chart to its API version and kind.
var objectKinds = map[string][2]string{
	"crd": {"apiextensions.k8s.io/v1", crdKind}, "config": {"v1", "ConfigMap"}, "secret": {"v1", "Secret"}, "service": {"v1", "Service"},
	"role": {"rbac.authorization.k8s.io/v1", "ClusterRole"}, "extra": {"v1", "ServiceAccount"}, "deployment": {"apps/v1", deploymentKind},
	"hook": {"admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"}, "api": {"apiregistration.k8s.io/v1", apiServiceKind},
}

// managerPath is the GJSON path of the first container of a Deployment.
const managerPath = "spec.template.spec.containers.0."

// allObjects is the result of listInstalled for a complete installation.
const allObjects = "api config crd deployment hook role secret service"

// newObject returns an empty object with the name that the chart gives it.
func (f *clusterFixture) newObject(component, objectName string) object {
	o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": objectKinds[objectName][0], "kind": objectKinds[objectName][1]}}
	o.SetNamespace(component + "-system")
	o.SetName(component + "-" + f.id)
	if prefix := map[string]string{"crd": "workloads.", "api": "v1.visibility."}[objectName]; prefix != "" {
		o.SetName(prefix + component + "." + f.id + ".test")
	}
	return o
}

// listInstalled returns the short names of a component's objects that exist.
func (f *clusterFixture) listInstalled(component string) string {
	var found []string
	for objectName := range objectKinds {
		if f.exists(f.newObject(component, objectName)) {
			found = append(found, objectName)
		}
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func (f *clusterFixture) exists(o client.Object) bool {
	err := f.Get(f.Context(), client.ObjectKeyFromObject(o), o)
	mustSucceed(client.IgnoreNotFound(err))
	return err == nil
}

// getField reloads an object, and returns its value at a GJSON path.
func (f *clusterFixture) getField(o object, path string) string {
	f.exists(o)
	return gjson.GetBytes(must(o.MarshalJSON()), path).String()
}

func (f *clusterFixture) patchObject(o client.Object, patch string) {
	mustSucceed(f.Patch(f.Context(), o, client.RawPatch(types.MergePatchType, must(yaml.YAMLToJSON([]byte(patch))))))
}

// createWorkload creates a user's Workload that has Kueue's finalizer.
func (f *clusterFixture) createWorkload(version string) object {
	o := &unstructured.Unstructured{}
	mustSucceed(yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: kueue.%s.test/%s, kind: Workload,
  metadata: {name: w, namespace: %[1]s, finalizers: [kueue.x-k8s.io/resource-in-use]}}`, f.id, version), o))
	f.waitUntil("the Workload kind is served", func() bool { return f.Create(f.Context(), o) == nil })
	return o
}

// assertOrder checks that the first write that contains each of fragments comes in the order of fragments.
func (f *clusterFixture) assertOrder(writes []string, fragments ...string) {
	f.Helper()
	previousIndex := -1
	for _, fragment := range fragments {
		index := slices.IndexFunc(writes, func(write string) bool { return strings.Contains(write, fragment) })
		if index <= previousIndex {
			f.Fatalf("%q is missing, or too early for the order %q, in:\n%s", fragment, fragments, strings.Join(writes, "\n"))
		}
		previousIndex = index
	}
}
