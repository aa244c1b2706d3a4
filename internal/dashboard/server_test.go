package dashboard

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestHandlerChecksTokenHostOriginAndMethod(t *testing.T) {
	f := newFixture(t, map[string]string{"train-0": "output\n"}, newJob(), newPod("train-0", corev1.PodRunning))
	type headers = map[string]string
	for name, test := range map[string]struct {
		method, query  string
		headers        headers
		expectedStatus int
	}{
		"bearer token":         {"GET", "", nil, 200},
		"query token":          {"GET", "?token=" + testToken, headers{"Authorization": ""}, 200},
		"same origin":          {"GET", "", headers{"Origin": "http://127.0.0.1:7000"}, 200},
		"tunneled port":        {"GET", "", headers{"Host": "localhost:8080"}, 200},
		"IPv6 loopback":        {"GET", "", headers{"Host": "[::1]:8080"}, 200},
		"no token":             {"GET", "", headers{"Authorization": ""}, 401},
		"truncated token":      {"GET", "", headers{"Authorization": "Bearer " + testToken[1:]}, 401},
		"wrong query token":    {"GET", "?token=other", headers{"Authorization": ""}, 401},
		"token in a cookie":    {"GET", "", headers{"Authorization": "", "Cookie": "token=" + testToken}, 401},
		"other host":           {"GET", "", headers{"Host": "localhost.example:7000"}, 403},
		"no host":              {"GET", "", headers{"Host": ""}, 403},
		"origin on other port": {"GET", "", headers{"Origin": "http://127.0.0.1:1"}, 403},
		"opaque origin":        {"GET", "", headers{"Origin": "null"}, 403},
		"POST":                 {"POST", "", nil, 405},
		"DELETE":               {"DELETE", "", nil, 405},
	} {
		for _, path := range []string{"/", "/api/workloads", "/api/team/job/train", "/api/team/pod/train-0/log"} {
			response := f.sendRequest(test.method, path+test.query, test.headers)
			assertEqual(t, fmt.Sprintf("%s: status of %s", name, path), test.expectedStatus, response.Code)
			for header, expected := range (headers{
				"Cache-Control": "no-store", "Content-Security-Policy": "frame-ancestors 'none'", "Cross-Origin-Resource-Policy": "same-origin",
				"Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff", "Set-Cookie": "", "Access-Control-Allow-Origin": "",
			}) {
				assertEqual(t, fmt.Sprintf("%s: %s of %s", name, header, path), expected, response.Header().Get(header))
			}
		}
	}
}

func TestHandlerMapsErrorsToStatusCodes(t *testing.T) {
	f := newFixture(t, nil, newExperiment(), newJob(), &corev1.Secret{ObjectMeta: newMetadata("key")})
	for _, path := range []string{
		"secret/key", "job/missing", "job/train/unknown", "job/train/curves", "job/train/importance", "experiment/tune/log",
	} {
		assertEqual(t, "status of "+path, http.StatusNotFound, f.sendRequest(http.MethodGet, "/api/team/"+path, nil).Code)
	}
	f.failLists[*corev1.PodList](errors.New("connection refused"))
	response := f.sendRequest(http.MethodGet, "/api/team/job/train", nil)
	assertEqual(t, "status after an API error", http.StatusBadGateway, response.Code)
	assertContains(t, response.Body.String(), "connection refused")
}

func TestPagePolicyAllowsOnlyInlinedAssets(t *testing.T) {
	response := newFixture(t, nil).sendRequest(http.MethodGet, "/", nil)
	page := response.Body.String()
	assertEqual(t, "content type", "text/html; charset=utf-8", response.Header().Get("Content-Type"))
	assertEqual(t, "page data", pageData{Label: "test cluster"}, parsePageData(t, page))
	policy := html.UnescapeString(getTextBetween(page, `http-equiv="Content-Security-Policy" content="`, `"`))
	assertContains(t, policy, "default-src 'none'")
	for _, element := range []string{"script", "style"} {
		digest := sha256.Sum256([]byte(getTextBetween(page, "<"+element+">", "</"+element+">")))
		assertContains(t, policy+";", element+"-src 'sha256-"+base64.StdEncoding.EncodeToString(digest[:])+"';")
	}
}

func getTextBetween(text, prefix, suffix string) string {
	_, text, _ = strings.Cut(text, prefix)
	text, _, _ = strings.Cut(text, suffix)
	return text
}
