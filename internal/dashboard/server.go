// Package dashboard serves a single-page web UI and the JSON views that it reads. A report is the same page with its views embedded.
package dashboard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/workload"
)

// Server is the dashboard of one cluster.
type Server struct {
	Cluster *inspect.Cluster
	// Label identifies the cluster in the page's header.
	Label string
	Now   func() time.Time
}

// NewHandler serves the page and its read-only API to requests that present token and name a loopback host.
// The token is not stored in a cookie, because a browser sends a host's cookies to all of its ports.
func (s Server) NewHandler(token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.servePage)
	mux.HandleFunc("GET /api/workloads", s.serveWorkloads)
	mux.HandleFunc("GET /api/{namespace}/{kind}/{name}", s.serveObjectView)
	mux.HandleFunc("GET /api/{namespace}/{kind}/{name}/{view}", s.serveObjectView)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		// The other directives are in the page, so that they also apply to a report.
		header.Set("Content-Security-Policy", "frame-ancestors 'none'")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		if statusCode, message := authorizeRequest(r, token); statusCode != http.StatusOK {
			http.Error(w, message, statusCode)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// authorizeRequest checks the Host header against DNS rebinding, then the Origin header, then the token.
// It accepts any port in Host, so that an SSH tunnel works.
func authorizeRequest(r *http.Request, token string) (statusCode int, message string) {
	hostname, origin := (&url.URL{Host: r.Host}).Hostname(), r.Header.Get("Origin")
	requestToken := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.URL.Query().Get("token"))
	switch {
	case !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, hostname):
		return http.StatusForbidden, "The Host header is not a loopback name. Open the dashboard at 127.0.0.1 or localhost."
	case origin != "" && origin != "http://"+r.Host:
		return http.StatusForbidden, "The dashboard does not accept cross-origin requests."
	case subtle.ConstantTimeCompare([]byte(requestToken), []byte(token)) != 1:
		return http.StatusUnauthorized, "The token is missing or invalid. Open the full URL that regatta ui printed; it changes at each launch."
	}
	return http.StatusOK, ""
}

func (s Server) servePage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = writePage(w, pageData{Label: s.Label}) // A write fails only if the client has disconnected.
}

func (s Server) serveWorkloads(w http.ResponseWriter, r *http.Request) {
	view, err := s.listWorkloads(r.Context())
	writeResponse(w, view, err)
}

func (s Server) serveObjectView(w http.ResponseWriter, r *http.Request) {
	var view any
	object, err := s.getObject(r.Context(), r.PathValue("namespace"), r.PathValue("kind"), r.PathValue("name"))
	if err == nil {
		logOptions := workload.LogOptions{Container: r.URL.Query().Get("container"), TailLines: maxLiveLogLines}
		view, err = s.getView(r.Context(), object, r.PathValue("view"), logOptions)
	}
	writeResponse(w, view, err)
}

var errUnknownView = errors.New("the path names an unknown kind or view")

func writeResponse(w http.ResponseWriter, view any, err error) {
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(view) // A write fails only if the client has disconnected.
	case errors.Is(err, errUnknownView) || apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		http.Error(w, err.Error(), http.StatusNotFound)
	default:
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

// getObject reads only workloads and their children, so that no path can expose an object such as a Secret.
func (s Server) getObject(ctx context.Context, namespace, kind, name string) (client.Object, error) {
	servedKinds := workload.ListKinds(workload.RoleWorkload, workload.RoleChild)
	index := slices.IndexFunc(servedKinds, func(served workload.Kind) bool { return strings.EqualFold(served.Kind, kind) })
	if index < 0 {
		return nil, errUnknownView
	}
	return s.Cluster.GetObject(ctx, servedKinds[index].GroupVersionKind, client.ObjectKey{Namespace: namespace, Name: name})
}

//go:embed assets/page.html assets/*.css assets/*.js
var assets embed.FS

// pageData is the JSON that is embedded in the page.
type pageData struct {
	Label string `json:"label"`
	// HomePath and Views are set only in a report. They hold the path of its workload, and each view by its path.
	HomePath string                     `json:"home,omitempty"`
	Views    map[string]json.RawMessage `json:"views,omitempty"`
}

// bundleAssets concatenates the assets that match pattern, and returns the Content-Security-Policy source that allows the result.
func bundleAssets(pattern string) (bundle, hashSource string) {
	names, _ := fs.Glob(assets, pattern) // Reading an embedded file system cannot fail.
	for _, name := range names {
		data, _ := assets.ReadFile(name)
		bundle += strings.ReplaceAll(string(data), "\r\n", "\n") // A browser normalizes line endings before it computes the hash.
	}
	digest := sha256.Sum256([]byte(bundle))
	return bundle, "'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
}

// writePage writes the page with all its assets inlined.
func writePage(out io.Writer, data pageData) error {
	page, err := template.ParseFS(assets, "assets/page.html")
	if err != nil {
		return err
	}
	script, scriptHash := bundleAssets("assets/*.js")
	style, styleHash := bundleAssets("assets/*.css")
	policy := "default-src 'none'; base-uri 'none'; form-action 'none'; connect-src 'self'; img-src data:; " +
		"script-src " + scriptHash + "; style-src " + styleHash
	return page.Execute(out, map[string]any{"Policy": policy, "Script": template.JS(script), "Style": template.CSS(style), "Boot": data})
}
