// Package safehttp sends requests to URLs that a tenant's Secret names. It restricts them to
// the administrator's allowlist, and none of its errors quotes a Secret, a URL or a response.
package safehttp

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"
)

const maxResponseBytes = 8 << 20

// httpClient follows no redirect, which could leave the allowlist. It uses each connection once, because
// net/http repeats a GET that fails on a reused connection, and E-HPC creates templates with GET.
var httpClient = &http.Client{
	Timeout: 15 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
}

// Error is a failed request. Its Message is safe to show, unlike a URL or a response, which may contain credentials.
type Error struct {
	Message string
	// IsTransient is true if a retry may succeed, and IsOutcomeUnknown if the server may have executed the request.
	IsTransient, IsOutcomeUnknown bool
}

func (e Error) Error() string { return e.Message }

// Send sends a request once. Its errors call the server serverName.
func Send(request *http.Request, serverName string) (statusCode int, body []byte, err error) {
	response, err := httpClient.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxResponseBytes))
	}
	if err == nil {
		return response.StatusCode, body, nil
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok && opErr.Op == "dial" {
		return 0, nil, Error{Message: fmt.Sprintf("cannot connect to %s: %v", serverName, opErr.Err), IsTransient: true}
	} else if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return 0, nil, Error{Message: fmt.Sprintf("cannot verify the certificate of %s: %v", serverName, certErr.Err)}
	}
	return 0, nil, Error{Message: serverName + " sent no complete response", IsTransient: true, IsOutcomeUnknown: true}
}

// Allowlist holds the URLs at or under which a Secret may name an endpoint.
type Allowlist []string

// ErrNotAllowed is the error for a URL outside the Allowlist.
var ErrNotAllowed = errors.New("the endpoint is not allowed; an administrator can add it with regatta install --ehpc-endpoint")

// Validate returns an error for the first entry that is not an HTTP or HTTPS URL.
func (a Allowlist) Validate() error {
	for _, entry := range a {
		u, err := url.Parse(entry)
		isHTTP := err == nil && (u.Scheme == "https" || u.Scheme == "http")
		if !isHTTP || u.Host == "" {
			return fmt.Errorf("invalid --ehpc-endpoint %q; use https://HOST or https://HOST/PATH", entry)
		}
	}
	return nil
}

// Allows reports whether address is at or under an entry.
func (a Allowlist) Allows(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	} else if strings.Contains(u.Path, "..") || strings.Contains(u.Path, `\`) {
		return false
	}
	getDirectory := func(u *url.URL) string { return strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/" }
	for _, entry := range a {
		allowed, err := url.Parse(entry)
		isSameOrigin := err == nil && allowed.Scheme == u.Scheme && strings.EqualFold(allowed.Host, u.Host)
		if isSameOrigin && strings.HasPrefix(getDirectory(u), getDirectory(allowed)) {
			return true
		}
	}
	return false
}

// DecodeSecret decodes the JSON in one key of a Secret.
func DecodeSecret(data []byte, into any) error {
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), into)
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && typeErr.Field != "" {
		return fmt.Errorf("%s has the wrong type", typeErr.Field)
	} else if err != nil {
		return errors.New("the value is not a single JSON object")
	}
	return nil
}
