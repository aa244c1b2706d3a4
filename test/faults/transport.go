package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// faulty is the transport of one life of a controller.
type faulty struct {
	run  *Run
	next http.RoundTripper
	lags map[string]time.Duration // by resource
	dead func() error
	kill func()
}

var errLost = errors.New("the reply was lost")

func (f *faulty) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := f.dead(); err != nil { // a process that has died sends nothing while it winds down
		return nil, err
	}
	where, query := request.URL.Path, request.URL.Query()
	write := request.Method != http.MethodGet && !query.Has("dryRun")
	switch {
	case query.Has("watch"):
		reply, err := f.next.RoundTrip(request)
		if by := f.lags[path.Base(where)]; err == nil && by > 0 {
			reply.Body = delayed(reply.Body, by)
		}
		return reply, err
	case strings.HasPrefix(where, "/apis/events.k8s.io/"), !write && !strings.Contains(where, "/namespaces/"): // the second takes in discovery
		return f.next.RoundTrip(request)
	}
	kind := f.run.draw(request.Method+" "+where, write)
	reply, err := f.suffer(kind, request)
	if write || kind != None {
		result := fmt.Sprint(err)
		if err == nil {
			result = fmt.Sprint(reply.StatusCode)
		}
		f.run.note(fmt.Sprintf("%-9s %s %s: %s", kind, request.Method, where, result))
	}
	return reply, err
}

func (f *faulty) suffer(kind Kind, request *http.Request) (*http.Response, error) {
	switch kind {
	case Conflict:
		return Refusal(http.StatusConflict, metav1.StatusReasonConflict), nil
	case Throttle:
		return Refusal(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests), nil
	case Fail:
		return Refusal(http.StatusInternalServerError, metav1.StatusReasonInternalError), nil
	}
	if act := f.run.subject.Acts[kind]; act != nil {
		act()
	}
	reply, err := f.next.RoundTrip(request)
	if kind == Stop {
		f.kill()
	}
	if err == nil && (kind == Stop || kind == Lose) {
		return nil, errors.Join(errLost, reply.Body.Close())
	}
	return reply, err
}

// Reply returns one that no server has sent.
func Reply(code int, contentType, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(strings.NewReader(body))}
}

// Refusal returns an error as the API server words it.
func Refusal(code int, reason metav1.StatusReason) *http.Response {
	const status = `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "reason": %q, "message": "the test refuses it"}`
	return Reply(code, "application/json", fmt.Sprintf(status, code, reason))
}

// lateStream hands on each part of a stream some time after it came.
type lateStream struct {
	io.Closer
	parts   chan part
	current part
}

type part struct {
	data []byte
	err  error
	due  time.Time
}

func delayed(stream io.ReadCloser, by time.Duration) io.ReadCloser {
	late := &lateStream{Closer: stream, parts: make(chan part, 1024)}
	go func() {
		buffer := make([]byte, 32<<10)
		for {
			n, err := stream.Read(buffer)
			if late.parts <- (part{bytes.Clone(buffer[:n]), err, time.Now().Add(by)}); err != nil {
				return
			}
		}
	}()
	return late
}

func (l *lateStream) Read(into []byte) (int, error) {
	for len(l.current.data) == 0 {
		if l.current.err != nil {
			return 0, l.current.err
		}
		if l.current = <-l.parts; len(l.current.data) > 0 {
			time.Sleep(time.Until(l.current.due))
		}
	}
	n := copy(into, l.current.data)
	l.current.data = l.current.data[n:]
	return n, nil
}
