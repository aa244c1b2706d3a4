// Package fakeehpc serves E-HPC and STS as they are documented, and a Terraform http backend at /state, on a loopback port.
// It verifies signatures by the documented rules, without Alibaba's library.
package fakeehpc

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	accessKey, secretKey           = "LTAI5tAccessKey", "s3cr3t/Key+*~"
	roleKey, roleSecret, roleToken = "STS.RoleKey", "role secret", "CAIStoken+/="
)

// LostResponse is the fault that executes a request and then drops the connection.
const LostResponse = "lost"

// Template holds the fields of a job template by their names in the API.
type Template = map[string]string

// Data is the part of a Server that tests read and modify.
type Data struct {
	Templates []Template
	// CallTimes and Faults are keyed by action. Each call consumes one fault: "STATUS CODE", LostResponse, or "" for none.
	CallTimes map[string][]time.Time
	Faults    map[string][]string
	// IgnoresBlanks makes an edit keep each field that is sent blank.
	IgnoresBlanks bool
	// StateFile and LockID belong to the backend.
	StateFile, LockID string
}

// Server is one account.
type Server struct {
	URL string

	mu           sync.Mutex
	data         Data
	usedNonces   map[string]bool
	createdCount int
}

// Start returns a Server that runs until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{usedNonces: map[string]bool{}, data: Data{CallTimes: map[string][]time.Time{}, Faults: map[string][]string{}}}
	server := httptest.NewServer(http.HandlerFunc(s.handleRequest))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// CheckNoCredentials fails a test if text contains a credential, even URL-encoded.
func CheckNoCredentials(t testing.TB, text string) {
	t.Helper()
	for _, credential := range []string{accessKey, "s3cr3t", roleKey, "CAIStoken"} {
		if strings.Contains(text, credential) {
			t.Errorf("the credential %s appears in %.2000s", credential, text)
		}
	}
}

// FormatProvider returns the JSON of a provider Secret for this server. extraFields is "" or starts with a comma.
func (s *Server) FormatProvider(extraFields string) string {
	return fmt.Sprintf(`{"access_key": %q, "secret_key": %q, "protocol": "HTTP", "endpoints": [{"ehpc": %q, "sts": %q}] %s}`,
		accessKey, secretKey, strings.TrimPrefix(s.URL, "http://"), s.URL, extraFields)
}

// FormatBackend returns the JSON of a backend Secret for this server.
func (s *Server) FormatBackend() string {
	return fmt.Sprintf(`{"address": %q, "lock_address": %[1]q, "unlock_address": %[1]q, "username": "u", "password": %q}`,
		s.URL+"/state", secretKey)
}

// WithData calls use while no request is being handled.
func (s *Server) WithData(use func(*Data)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(&s.data)
}

// GetTemplates returns copies of the templates that have a name.
func (s *Server) GetTemplates(name string) (templates []Template) {
	s.WithData(func(data *Data) {
		for _, template := range data.Templates {
			if template["Name"] == name {
				templates = append(templates, maps.Clone(template))
			}
		}
	})
	return templates
}

// GetState returns the backend's state file and the ID of its lock.
func (s *Server) GetState() (file, lockID string) {
	s.WithData(func(data *Data) { file, lockID = data.StateFile, data.LockID })
	return file, lockID
}

// CountCalls returns how many correctly signed requests an action has received.
func (s *Server) CountCalls(action string) (count int) {
	s.WithData(func(data *Data) { count = len(data.CallTimes[action]) })
	return count
}

// SetFaults sets the faults of an action's next calls.
func (s *Server) SetFaults(action string, faults ...string) {
	s.WithData(func(data *Data) { data.Faults[action] = faults })
}

// AddTemplate creates a template as another client would.
func (s *Server) AddTemplate(template Template) (id string) {
	s.WithData(func(*Data) { id = s.addLocked(template) })
	return id
}

func (s *Server) addLocked(template Template) string {
	s.createdCount++
	template["Id"] = fmt.Sprint("ehpc-job-tmpl-", s.createdCount)
	s.data.Templates = append(s.data.Templates, template)
	return template["Id"]
}

func computeSignature(query url.Values, secret string) (signature, stringToSign string) {
	encode := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if name != "Signature" {
			pairs = append(pairs, encode(name)+"="+encode(query.Get(name)))
		}
	}
	stringToSign = "GET&%2F&" + encode(strings.Join(pairs, "&"))
	mac := hmac.New(sha1.New, []byte(secret+"&"))
	mac.Write([]byte(stringToSign))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil)), stringToSign
}

// handleRequest repeats the request, with its credentials, in error messages, as the real service may.
func (s *Server) handleRequest(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Path == "/state" {
		s.handleState(w, r)
		return
	}
	query := r.URL.Query()
	action, nonce := query.Get("Action"), query.Get("SignatureNonce")
	writeError := func(statusCode int, code, message string) {
		w.WriteHeader(statusCode)
		_ = json.NewEncoder(w).Encode(map[string]string{"Code": code, "Message": message, "RequestId": "r"})
	}
	secrets := map[[2]string]string{{accessKey, ""}: secretKey, {roleKey, roleToken}: roleSecret}
	secret, isKnownKey := secrets[[2]string{query.Get("AccessKeyId"), query.Get("SecurityToken")}]
	signature, stringToSign := computeSignature(query, secret)
	isSignedRoute := r.Method == http.MethodGet && r.URL.Path == "/"
	if !isKnownKey || !isSignedRoute || signature != query.Get("Signature") {
		writeError(http.StatusBadRequest, "SignatureDoesNotMatch", "server string to sign is:"+stringToSign)
		return
	}
	timestamp, _ := time.Parse("2006-01-02T15:04:05Z", query.Get("Timestamp"))
	isWrongVersion := action != "AssumeRole" && query.Get("Version") != "2018-04-12"
	if s.usedNonces[nonce] || time.Since(timestamp).Abs() > 15*time.Minute || isWrongVersion {
		writeError(http.StatusBadRequest, "SignatureNonceUsed", "")
		return
	}
	s.usedNonces[nonce], s.data.CallTimes[action] = true, append(s.data.CallTimes[action], time.Now())

	fault := ""
	if faults := s.data.Faults[action]; len(faults) > 0 {
		fault, s.data.Faults[action] = faults[0], faults[1:]
	}
	if statusText, code, isError := strings.Cut(fault, " "); isError {
		statusCode, _ := strconv.Atoi(statusText)
		writeError(statusCode, code, "about "+r.URL.RawQuery)
		return
	}
	response := s.executeAction(action, query)
	switch {
	case fault == LostResponse:
		panic(http.ErrAbortHandler)
	case response == nil:
		writeError(http.StatusBadRequest, "InvalidParams", "a parameter is missing or wrong")
	default:
		_ = json.NewEncoder(w).Encode(response)
	}
}

const fieldNames = `Name CommandLine ArrayRequest ClockTime Gpu Mem Node PackagePath Priority Queue ReRunable RunasUser
StderrRedirectPath StdoutRedirectPath Task Thread Variables`

// executeAction returns nil for invalid parameters.
func (s *Server) executeAction(action string, query url.Values) map[string]any {
	fields := Template{}
	for name := range strings.FieldsSeq(fieldNames) {
		isIgnored := s.data.IgnoresBlanks && query.Get(name) == ""
		if query.Has(name) && !isIgnored {
			fields[name] = query.Get(name)
		}
	}
	if mem, ok := fields["Mem"]; ok { // This simulates a value that the service normalizes.
		fields["Mem"] = strings.ToUpper(mem)
	}
	index := slices.IndexFunc(s.data.Templates, func(t Template) bool {
		return t["Id"] == query.Get("TemplateId") || query.Get("Templates") == `[{"Id":"`+t["Id"]+`"}]`
	})
	switch isComplete := fields["Name"] != "" && fields["CommandLine"] != ""; {
	case action == "AssumeRole" && query.Get("RoleArn") != "" && query.Get("RoleSessionName") != "":
		return map[string]any{"Credentials": map[string]string{"AccessKeyId": roleKey, "AccessKeySecret": roleSecret, "SecurityToken": roleToken}}
	case action == "CreateJobTemplate" && isComplete:
		return map[string]any{"TemplateId": s.addLocked(fields)}
	case action == "EditJobTemplate" && isComplete && index >= 0:
		maps.Copy(s.data.Templates[index], fields)
		return map[string]any{"TemplateId": query.Get("TemplateId")}
	case action == "DeleteJobTemplates" && index >= 0:
		s.data.Templates = slices.Delete(s.data.Templates, index, index+1)
		return map[string]any{}
	case action == "ListJobTemplates":
		return s.listPage(query)
	}
	return nil
}

func (s *Server) listPage(query url.Values) map[string]any {
	page, _ := strconv.Atoi(query.Get("PageNumber"))
	size, _ := strconv.Atoi(query.Get("PageSize"))
	if page < 1 || size < 1 || size > 50 {
		return nil
	}
	nameFilter := query.Get("Name")
	matches := slices.DeleteFunc(slices.Clone(s.data.Templates), func(t Template) bool { return !strings.Contains(t["Name"], nameFilter) })
	items := []map[string]any{}
	for _, template := range matches[min((page-1)*size, len(matches)):min(page*size, len(matches))] {
		item := map[string]any{"ReRunable": "false", "Queue": ""}
		for name, value := range template {
			item[name] = value
		}
		for _, name := range []string{"Gpu", "Node", "Priority", "Task", "Thread"} {
			item[name], _ = strconv.Atoi(template[name])
		}
		items = append(items, item)
	}
	return map[string]any{"TotalCount": len(matches), "PageNumber": page, "PageSize": size, "Templates": map[string]any{"JobTemplates": items}}
}

func (s *Server) handleState(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var lockInfo struct{ ID string }
	_ = json.Unmarshal(body, &lockInfo)
	data := &s.data
	switch _, password, _ := r.BasicAuth(); {
	case password != secretKey:
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodGet && data.StateFile == "":
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		fmt.Fprint(w, data.StateFile)
	case r.Method == "LOCK" && data.LockID == "":
		data.LockID = lockInfo.ID
	case r.Method == "UNLOCK" && data.LockID == lockInfo.ID:
		data.LockID = ""
	case data.LockID == "" || r.URL.Query().Get("ID") != data.LockID:
		w.WriteHeader(http.StatusLocked)
		fmt.Fprintf(w, `{"ID": %q}`, data.LockID)
	default: // A DELETE has no body, and so clears the state.
		data.StateFile = string(body)
	}
}
