package tfstate

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/safehttp"
	"github.com/regatta-ml/regatta/test/compare"
	"github.com/regatta-ml/regatta/test/fakeehpc"
)

var template = &ehpc.JobTemplateSpecResource{ID: "id-1", JobTemplateName: new("job"), Node: new(int64(2))}

func startBackend(t *testing.T, stateFile, lockID string) (*fakeehpc.Server, *Backend) {
	server := fakeehpc.Start(t)
	server.WithData(func(data *fakeehpc.Data) { data.StateFile, data.LockID = stateFile, lockID })
	backend, err := NewBackend(map[string][]byte{"http": []byte(server.FormatBackend())}, "own", []string{server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return server, backend
}

func queryState(server *fakeehpc.Server, path string) string {
	file, _ := server.GetState()
	return gjson.Get(file, path+"|@ugly").String()
}

func TestWritePreservesOtherResources(t *testing.T) {
	server, backend := startBackend(t, `{"version": 4, "serial": 7, "lineage": "l", "resources": [{"type": "other", "extra": 1}]}`, "")
	for range 2 {
		checkEqual(t, "the error of Write", nil, backend.Write(t.Context(), template, "uid"))
	}
	checkEqual(t, "the file", `[4,9,"l",2,{"type":"other","extra":1}]`, queryState(server, "[version,serial,lineage,resources.#,resources.0]"))
	checkEqual(t, "the resource", `["managed","alicloud_ehpc_job_template","own",["id-1","job",2]]`,
		queryState(server, "resources.1.[mode,type,name,instances.0.attributes.[id,job_template_name,node]]"))
	file, err := backend.Read(t.Context())
	if err != nil || file.Template == nil || file.Template.ID != "id-1" {
		t.Errorf("Read returns %v, %v", file.Template, err)
	}

	checkEqual(t, "the error of the removal", nil, backend.Write(t.Context(), nil, "uid"))
	checkEqual(t, "the remaining resources", `["other"]`, queryState(server, "resources.#.type"))
}

func TestAFileIsCreatedAndDeletedWithItsOnlyResource(t *testing.T) {
	server, backend := startBackend(t, "", "")
	checkEqual(t, "the error of Write", nil, backend.Write(t.Context(), template, "uid"))
	checkEqual(t, "the new file", "[4,1,1]", queryState(server, "[version,serial,resources.#]"))
	checkEqual(t, "the error of the removal", nil, backend.Write(t.Context(), nil, "uid"))
	file, lockID := server.GetState()
	checkEqual(t, "the file and the lock", "", file+lockID)
}

func TestWriteTakesOverOnlyItsOwnLock(t *testing.T) {
	server, backend := startBackend(t, "", "holder")
	err := backend.Write(t.Context(), template, "uid")
	if actual, _ := errors.AsType[safehttp.Error](err); !actual.IsTransient || !strings.Contains(actual.Message, "locked") {
		t.Errorf("under another client's lock, the error is %#v", err)
	}
	file, lockID := server.GetState()
	checkEqual(t, "the file and the lock", []string{"", "holder"}, []string{file, lockID})

	checkEqual(t, "the error of the holder's Write", nil, backend.Write(t.Context(), template, "holder"))
	_, lockID = server.GetState()
	checkEqual(t, "the serial and the lock", []string{"1", ""}, []string{queryState(server, "serial"), lockID})
}

func TestAnUnknownFileIsNotOverwritten(t *testing.T) {
	for _, content := range []string{`{"version": 3}`, "<html>", "null"} {
		server, backend := startBackend(t, content, "")
		if err := backend.Write(t.Context(), template, "uid"); !strings.Contains(fmt.Sprint(err), "not a Terraform state file") {
			t.Errorf("for %s, the error is %v", content, err)
		}
		file, lockID := server.GetState()
		checkEqual(t, "the file and the lock", []string{content, ""}, []string{file, lockID})
	}
}

func TestNewBackendRejectsInvalidSecrets(t *testing.T) {
	allowed := fakeehpc.Start(t).URL + "/state"
	for _, c := range []struct{ key, value, expected string }{
		{"s3", `{}`, "the backend s3 is not supported"},
		{"other", `{}`, "exactly one key"},
		{"http", `{"address": "URL", "lock_address": "URL"}`, "must be set together"},
		{"http", `{"address": "URL-s3cr3t"}`, "not allowed"},
		{"http", `{"address": "URL", "lock_address": "URL", "unlock_address": "URL-s3cr3t"}`, "not allowed"},
	} {
		_, err := NewBackend(map[string][]byte{c.key: []byte(strings.ReplaceAll(c.value, "URL", allowed))}, "own", []string{allowed})
		if !strings.Contains(fmt.Sprint(err), c.expected) {
			t.Errorf("%s: %s gives %v; expected %s", c.key, c.value, err, c.expected)
		}
		fakeehpc.CheckNoCredentials(t, fmt.Sprint(err))
	}
}

func checkEqual(t *testing.T, subject string, expected, actual any) {
	t.Helper()
	if diff := compare.Diff(expected, actual); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", subject, diff)
	}
}
