package ehpcclient

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/regatta-ml/regatta/internal/hpc/safehttp"
	"github.com/regatta-ml/regatta/test/compare"
	"github.com/regatta-ml/regatta/test/fakeehpc"
)

func newSecretData(provider string) map[string][]byte {
	return map[string][]byte{"provider": []byte(provider)}
}

func newClient(t *testing.T, provider string, allowlist ...string) *Client {
	t.Helper()
	c, err := New(t.Context(), newSecretData(provider), allowlist)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestATemplateRoundTripsUnderAnAssumedRole(t *testing.T) {
	server := fakeehpc.Start(t)
	c := newClient(t, server.FormatProvider(`, "assume_role": [{"role_arn": "acs:ram::1:role/r"}]`), server.URL)
	checkEqual(t, "the access key", "STS.RoleKey", c.provider.AccessKey)

	desired := Template{
		JobTemplateName: new("job"), CommandLine: new("echo 'a b' *~+& é"), Queue: new("q"), Node: new(int64(2)), ReRunable: new(true),
	}
	id, err := c.Create(t.Context(), desired)
	if err != nil {
		t.Fatal(err)
	}
	created, err := c.FindByID(t.Context(), id, "job")
	if err != nil || !HaveSameFields(created, &desired) || created.Gpu != nil {
		t.Fatalf("the created template has %v: %v", GetFields(created), err)
	}

	err = c.Edit(t.Context(), *created, Template{JobTemplateName: new("renamed"), CommandLine: new("x")})
	checkEqual(t, "the error of Edit", nil, err)
	edited, _ := c.FindByID(t.Context(), id, "job")
	checkEqual(t, "the edited fields", map[string]string{"Name": "renamed", "CommandLine": "x"}, GetFields(edited))

	checkEqual(t, "the error of Delete", nil, c.Delete(t.Context(), id))
	if deleted, err := c.FindByID(t.Context(), id, "renamed"); deleted != nil || err != nil {
		t.Errorf("after Delete, FindByID returns %v, %v", deleted, err)
	}
}

func TestListsSpanSeveralPages(t *testing.T) {
	server := fakeehpc.Start(t)
	for i := range 2*pageSize + 20 {
		server.AddTemplate(fakeehpc.Template{"Name": fmt.Sprint("job", i)})
	}
	expectedID := server.AddTemplate(fakeehpc.Template{"Name": "job"}) // Every other name contains this one.
	templates, err := newClient(t, server.FormatProvider(""), server.URL).ListByName(t.Context(), "job")
	if err != nil || len(templates) != 1 || templates[0].ID != expectedID {
		t.Errorf("ListByName returned %v, %v; expected only %s", templates, err, expectedID)
	}
	checkEqual(t, "the number of pages", 3, server.CountCalls("ListJobTemplates"))
}

func TestInconsistentPagesAreATransientError(t *testing.T) {
	formatPage := func(totalCount int, id string) string {
		return fmt.Sprintf(`{"TotalCount": %d, "Templates": {"JobTemplates": [{"Id": %q}]}}`, totalCount, id)
	}
	for name, pages := range map[string]map[string]string{
		"no total":         {"1": `{}`},
		"a changing total": {"1": formatPage(3, "a"), "2": formatPage(2, "b")},
		"a repeated item":  {"1": formatPage(2, "a"), "2": formatPage(2, "a")},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, pages[r.URL.Query().Get("PageNumber")])
		}))
		c := newClient(t, fmt.Sprintf(`{"access_key": "a", "secret_key": "s", "endpoints": {"ehpc": %q}}`, server.URL), server.URL)
		_, err := c.FindByID(t.Context(), "missing", "job")
		server.Close()
		if actual, _ := errors.AsType[safehttp.Error](err); !actual.IsTransient || !strings.Contains(actual.Message, "inconsistent") {
			t.Errorf("with %s, the error is %#v", name, err)
		}
	}
}

func TestErrorsAreClassifiedAndContainNoCredentials(t *testing.T) {
	server := fakeehpc.Start(t)
	c := newClient(t, server.FormatProvider(""), server.URL)
	for fault, expected := range map[string]safehttp.Error{
		"400 Throttling.User": {Message: "status 400 for CreateJobTemplate: Throttling.User", IsTransient: true},
		"503 Throttling":      {Message: ": Throttling", IsTransient: true},
		"500 UnknownError":    {Message: ": UnknownError", IsTransient: true, IsOutcomeUnknown: true},
		"409 PartFailure":     {Message: ": PartFailure", IsTransient: true, IsOutcomeUnknown: true},
		fakeehpc.LostResponse: {Message: "sent no complete response", IsTransient: true, IsOutcomeUnknown: true},
		"403 LTAIAccessKey5":  {Message: "status 403 for CreateJobTemplate"},
		"400 InvalidParams":   {Message: ": InvalidParams"},
		"":                    {Message: "InvalidParams: a parameter is missing or wrong"},
	} {
		server.SetFaults("CreateJobTemplate", fault)
		previousCount := server.CountCalls("CreateJobTemplate")
		_, err := c.Create(t.Context(), Template{})
		actual, _ := errors.AsType[safehttp.Error](err)
		fakeehpc.CheckNoCredentials(t, actual.Message)
		if strings.HasSuffix(actual.Message, expected.Message) {
			actual.Message = expected.Message
		}
		if actual != expected {
			t.Errorf("the fault %q gives %#v; expected %#v", fault, actual, expected)
		}
		checkEqual(t, "the number of requests", previousCount+1, server.CountCalls("CreateJobTemplate"))
	}
}

func TestAProviderSecretCannotReachOtherEndpoints(t *testing.T) {
	server := fakeehpc.Start(t)
	var wasReached atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { wasReached.Store(true) }))
	defer other.Close()
	redirector := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusFound))
	defer redirector.Close()
	allowlist := []string{server.URL, redirector.URL, other.URL + "/allowed"}
	formatEndpoint := func(url string) string { return `, "endpoints": {"ehpc": "` + url + `"}` }
	for extraFields, expected := range map[string]string{
		`, "access_key": ""`:                       "access_key and secret_key are required",
		`, "access_key": 5`:                        "access_key has the wrong type",
		`, "shared_credentials_file": "file"`:      "credentials_uri are not allowed",
		`, "credentials_uri": "` + other.URL + `"`: "credentials_uri are not allowed",
		`, "region": "a.test/"`:                    "region is invalid",
		`, "region": "oss-cn-beijing"`:             "region is invalid",
		`, "secret_key": "s3cr3t but wrong"`:       "SignatureDoesNotMatch",
		",":                                        "not a single JSON object",

		formatEndpoint(other.URL):                   "endpoint is not allowed",
		formatEndpoint(other.URL + "/allowed/../x"): "endpoint is not allowed",
		formatEndpoint(other.URL + "/allowed-not"):  "endpoint is not allowed",
		formatEndpoint(redirector.URL):              "status 302 for ListJobTemplates",

		`, "assume_role": {"role_arn": "r"}, "endpoints": {"sts": "` + other.URL + `"}`: "endpoint is not allowed",
	} {
		c, err := New(t.Context(), newSecretData(server.FormatProvider(extraFields)), allowlist)
		if err == nil {
			_, err = c.ListByName(t.Context(), "job")
		}
		if !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("with %s, the error is %v; expected %s", extraFields, err, expected)
		}
		fakeehpc.CheckNoCredentials(t, fmt.Sprint(err))
	}
	checkEqual(t, "that the other server was reached", false, wasReached.Load())
}

// This test only computes URLs, and sends no request.
func TestThePublicEndpointIsAllowedOnlyOverHTTPS(t *testing.T) {
	address, err := provider{}.resolveEndpoint("", "public.test", nil)
	checkEqual(t, "the default endpoint", []any{"https://public.test", nil}, []any{address, err})
	if _, err := (provider{Protocol: "HTTP"}).resolveEndpoint("", "public.test", nil); !errors.Is(err, safehttp.ErrNotAllowed) {
		t.Errorf("over HTTP, the error is %v", err)
	}
}

func checkEqual(t *testing.T, subject string, expected, actual any) {
	t.Helper()
	if diff := compare.Diff(expected, actual); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", subject, diff)
	}
}
