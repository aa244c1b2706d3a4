// Package tfstate stores the state of one E-HPC job template in a Terraform state file, through Terraform's http backend.
package tfstate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"uuid"

	jsoniter "github.com/json-iterator/go"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/safehttp"
)

// Backend reads and writes one resource of a state file, which may hold others. Its JSON is the backend's configuration.
type Backend struct {
	Address       string `json:"address"`
	UpdateMethod  string `json:"update_method"`
	LockAddress   string `json:"lock_address"`
	LockMethod    string `json:"lock_method"`
	UnlockAddress string `json:"unlock_address"`
	UnlockMethod  string `json:"unlock_method"`
	Username      string `json:"username"`
	Password      string `json:"password"`

	ownAddress resourceAddress
}

var unsupportedBackends = strings.Fields("s3 gcs azure azurerm pg manta artifactory consul cos swift inmem oss kubernetes local remote")

// NewBackend returns the Backend that the data of a Secret configures.
func NewBackend(secretData map[string][]byte, resourceName string, allowlist safehttp.Allowlist) (*Backend, error) {
	for _, name := range unsupportedBackends {
		if secretData[name] != nil {
			return nil, fmt.Errorf("the backend %s is not supported; use http, or remove backendRef to keep the state in the object", name)
		}
	}
	if len(secretData) != 1 || secretData["http"] == nil {
		return nil, errors.New(`expected exactly one key, "http", which is the only supported backend`)
	}
	b := &Backend{ownAddress: resourceAddress{Mode: "managed", Type: "alicloud_ehpc_job_template", Name: resourceName}}
	if err := safehttp.DecodeSecret(secretData["http"], b); err != nil {
		return nil, err
	} else if b.Address == "" || (b.LockAddress == "") != (b.UnlockAddress == "") {
		return nil, errors.New("address is required, and lock_address and unlock_address must be set together")
	}
	for _, address := range []string{b.Address, b.LockAddress, b.UnlockAddress} {
		if address != "" && !allowlist.Allows(address) {
			return nil, safehttp.ErrNotAllowed
		}
	}
	return b, nil
}

// send returns the status code and body with an error too, if the backend responded.
func (b *Backend) send(ctx context.Context, method, address, lockID string, body []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, errors.New("the backend's update_method, lock_method or unlock_method is not a valid HTTP method")
	}
	if query := request.URL.Query(); lockID != "" && b.LockAddress != "" {
		query.Set("ID", lockID)
		request.URL.RawQuery = query.Encode()
	}
	if b.Username != "" {
		request.SetBasicAuth(b.Username, b.Password)
	}
	if checksum := md5.Sum(body); body != nil {
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(checksum[:]))
	}
	statusCode, response, err := safehttp.Send(request, "the backend")
	switch {
	case err != nil, statusCode/100 == 2, statusCode == http.StatusNotFound && method == http.MethodGet:
	case statusCode == http.StatusConflict || statusCode == http.StatusLocked:
		err = safehttp.Error{Message: "the backend's state is locked", IsTransient: true}
	default:
		isTransient := statusCode >= 500 || statusCode == http.StatusTooManyRequests
		err = safehttp.Error{Message: fmt.Sprint("the backend returned status ", statusCode), IsTransient: isTransient}
	}
	return statusCode, response, err
}

// attributeCodec names a template's fields by their tf tags.
var attributeCodec = jsoniter.Config{TagKey: "tf"}.Froze()

// File is a state file of version 4. Whatever is not the Backend's own resource stays raw, so that a write preserves it.
type File struct {
	// Template is nil if the file lacks the Backend's resource, or that does not decode.
	Template *ehpc.JobTemplateSpecResource

	fields    map[string]json.RawMessage
	serial    int64
	resources []json.RawMessage
	ownIndex  int // It is -1 if resources lacks the Backend's resource.
}

type resource struct {
	resourceAddress
	Provider  string     `json:"provider"`
	Instances []instance `json:"instances"`
}

type resourceAddress struct {
	Module string `json:"module,omitempty"`
	Mode   string `json:"mode"`
	Type   string `json:"type"`
	Name   string `json:"name"`
}

type instance struct {
	SchemaVersion int             `json:"schema_version"`
	Attributes    json.RawMessage `json:"attributes"`
}

// Read returns the state file, or a new one if the backend has none.
func (b *Backend) Read(ctx context.Context) (File, error) {
	file := File{ownIndex: -1}
	statusCode, data, err := b.send(ctx, http.MethodGet, b.Address, "", nil)
	if err != nil {
		return file, err
	} else if statusCode == http.StatusNotFound || len(bytes.TrimSpace(data)) == 0 {
		data = fmt.Appendf(nil, `{"version": 4, "terraform_version": "1.0.0", "lineage": %q, "outputs": {}}`, uuid.New())
	}
	var decoded struct {
		Version, Serial int64
		Resources       []json.RawMessage
	}
	if err := errors.Join(json.Unmarshal(data, &decoded), json.Unmarshal(data, &file.fields)); err != nil || decoded.Version != 4 {
		return file, errors.New("the backend's content is not a Terraform state file of version 4; it was not modified")
	}
	file.serial, file.resources = decoded.Serial, decoded.Resources
	for i, raw := range file.resources {
		var r resource
		if err := json.Unmarshal(raw, &r); err != nil || r.resourceAddress != b.ownAddress || len(r.Instances) != 1 {
			continue
		}
		file.ownIndex = i
		if err := attributeCodec.Unmarshal(r.Instances[0].Attributes, &file.Template); err != nil {
			file.Template = nil // The next write replaces it.
		}
	}
	return file, nil
}

// Write stores a template, or removes the resource if template is nil. It holds the backend's lock, if there is one, as lockID.
func (b *Backend) Write(ctx context.Context, template *ehpc.JobTemplateSpecResource, lockID string) error {
	if b.LockAddress == "" {
		return b.writeLocked(ctx, template, lockID)
	}
	lockInfo, _ := json.Marshal(map[string]string{
		"ID": lockID, "Operation": "OperationTypeApply", "Who": "regatta", "Created": time.Now().UTC().Format(time.RFC3339),
	})
	statusCode, holder, err := b.send(ctx, cmp.Or(b.LockMethod, "LOCK"), b.LockAddress, "", lockInfo)
	isOwnStaleLock := statusCode/100 == 4 && bytes.Contains(holder, []byte(lockID)) // An interrupted Write did not release it.
	if err != nil && !isOwnStaleLock {
		return err
	}
	err = b.writeLocked(ctx, template, lockID)
	_, _, unlockErr := b.send(ctx, cmp.Or(b.UnlockMethod, "UNLOCK"), b.UnlockAddress, "", lockInfo)
	return cmp.Or(err, unlockErr)
}

// writeLocked deletes a state file that is left with no resources and no outputs.
func (b *Backend) writeLocked(ctx context.Context, template *ehpc.JobTemplateSpecResource, lockID string) error {
	file, err := b.Read(ctx)
	if err != nil {
		return err
	}
	if file.ownIndex >= 0 {
		file.resources = slices.Delete(file.resources, file.ownIndex, file.ownIndex+1)
	} else if template == nil {
		return nil
	}
	if template != nil {
		attributes, _ := attributeCodec.Marshal(template) // Everything that is marshalled here is plain data.
		own, _ := json.Marshal(resource{b.ownAddress, `provider["aliyun/alicloud"]`, []instance{{Attributes: attributes}}})
		file.resources = append(file.resources, own)
	}
	if len(file.resources) == 0 && strings.Trim(string(file.fields["outputs"]), "{} \n") == "" {
		_, _, err = b.send(ctx, http.MethodDelete, b.Address, lockID, nil)
		return err
	}
	file.fields["serial"] = fmt.Append(nil, file.serial+1)
	file.fields["resources"], _ = json.Marshal(file.resources)
	data, _ := json.MarshalIndent(file.fields, "", "  ")
	_, _, err = b.send(ctx, cmp.Or(b.UpdateMethod, http.MethodPost), b.Address, lockID, data)
	return err
}
