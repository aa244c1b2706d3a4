package dbmanager

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/proto/katibpb"
)

const (
	// sdkReportRequest is what Katib's Python SDK sends for report_metrics({"loss": 0.25, "other": 1}) in the trial pushed-trial.
	sdkReportRequest = "0a0c7075736865642d747269616c124a0a240a14323032372d30312d30345431353a32393a30305a120c0a046c6f73731204302e3235" +
		"0a220a14323032372d30312d30345431353a32393a30305a120a0a056f74686572120131"
	// sdkGetRequest is what the SDK sends for get_trial_metrics("made-sdd00001").
	sdkGetRequest = "0a0d6d6164652d7364643030303031"
)

// fakeStore accepts reports for pushed-trial, and returns them as the samples of made-sdd00001.
type fakeStore struct {
	mu      sync.Mutex
	samples []parse.Sample
}

func (s *fakeStore) Report(_ context.Context, caller net.Addr, trialName string, samples []parse.Sample) error {
	if trialName != "pushed-trial" || !strings.HasPrefix(caller.String(), "127.0.0.1:") {
		return ErrPermissionDenied
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samples = append(s.samples, samples...)
	return nil
}

func (s *fakeStore) GetSamples(_ context.Context, _ net.Addr, trialName string) ([]parse.Sample, error) {
	if trialName == "panic" {
		panic("bug in the store")
	}
	if trialName != "made-sdd00001" {
		return nil, errors.New("the API server is unavailable")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.samples), nil
}

// startServer returns a client of a new server on a fakeStore.
func startServer(t *testing.T) *Client {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	server.Go(func() {
		if err := Serve(t.Context(), listener, &fakeStore{}); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(server.Wait)
	client, err := NewClient(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func decodeHex(t testing.TB, text string) string {
	t.Helper()
	data, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func marshalMessage(t *testing.T, message proto.Message) string {
	t.Helper()
	data, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// encodeField encodes a short string or message field without the generated code, so that a wrong field number fails a test.
func encodeField(number byte, content string) string {
	return string([]byte{number<<3 | 2, byte(len(content))}) + content
}

// invokeRaw sends request byte for byte, as the unknown fields of an empty message, and returns the encoded reply.
func invokeRaw(t *testing.T, client *Client, method, request string) (string, error) {
	t.Helper()
	var rawRequest, rawReply emptypb.Empty
	rawRequest.ProtoReflect().SetUnknown([]byte(request))
	err := client.Invoke(t.Context(), "/api.v1.beta1.DBManager/"+method+"ObservationLog", &rawRequest, &rawReply)
	return string(rawReply.ProtoReflect().GetUnknown()), err
}

func TestServerHandlesEncodedRequests(t *testing.T) {
	client := startServer(t)
	report, get := decodeHex(t, sdkReportRequest), decodeHex(t, sdkGetRequest)
	const metricNameField, startTimeField, endTimeField, unknownField = 2, 3, 4, 9
	encodeReport := func(timestamp string) string {
		row := encodeField(1, timestamp) + encodeField(2, encodeField(1, "loss")+encodeField(2, "9"))
		return encodeField(1, "pushed-trial") + encodeField(2, encodeField(1, row))
	}
	for _, c := range []struct {
		method, request string
		expectedCode    codes.Code
		expectedRows    string
	}{
		{"Report", report, codes.OK, ""},
		{"Report", encodeReport("2027-01-04T16:00:00.5+02:00") + encodeField(unknownField, "x"), codes.OK, ""},
		{"Report", encodeReport("yesterday"), codes.InvalidArgument, ""},
		{"Report", "", codes.PermissionDenied, ""},
		{"Report", report + "\xff\xff", codes.Internal, ""},
		{"Report", report[:len(report)-1], codes.Internal, ""},
		{"Get", encodeField(1, "panic"), codes.Internal, ""},
		{"Get", get, codes.OK, "14:00:00 loss=9, 15:29:00 loss=0.25, 15:29:00 other=1"},
		{"Get", get + encodeField(metricNameField, "other"), codes.OK, "15:29:00 other=1"},
		{"Get", get + encodeField(startTimeField, "2027-01-04T15:29:00Z"), codes.OK, "15:29:00 loss=0.25, 15:29:00 other=1"},
		{"Get", get + encodeField(endTimeField, "2027-01-04T14:00:00.5Z"), codes.OK, "14:00:00 loss=9"},
		{"Get", get + encodeField(endTimeField, "noon"), codes.InvalidArgument, ""},
		{"Get", "", codes.Unavailable, ""},
		{"Delete", get, codes.PermissionDenied, ""},
	} {
		encodedReply, err := invokeRaw(t, client, c.method, c.request)
		var reply katibpb.GetObservationLogReply
		if err := proto.Unmarshal([]byte(encodedReply), &reply); err != nil {
			t.Fatal(err)
		}
		samples, _ := decodeSamples(reply.GetObservationLog())
		var rows []string
		for _, sample := range samples {
			rows = append(rows, fmt.Sprintf("%s %s=%s", sample.Time.Format(time.TimeOnly), sample.Name, sample.Value))
		}
		if actual := strings.Join(rows, ", "); status.Code(err) != c.expectedCode || actual != c.expectedRows {
			t.Errorf("%s %q gave %q, %v; expected %q, %v", c.method, c.request, actual, err, c.expectedRows, c.expectedCode)
		}
	}
}

func TestReplyEncodesTheLogAsTheSDKDoes(t *testing.T) {
	client := startServer(t)
	report := decodeHex(t, sdkReportRequest)
	if _, err := invokeRaw(t, client, "Report", report); err != nil {
		t.Fatal(err)
	}
	const fieldHeaderLength = 2
	expected := encodeField(1, strings.TrimPrefix(report, encodeField(1, "pushed-trial"))[fieldHeaderLength:])
	if actual, err := invokeRaw(t, client, "Get", decodeHex(t, sdkGetRequest)); err != nil || actual != expected {
		t.Errorf("got %q, %v; expected %q", actual, err, expected)
	}
}

func TestClientRoundTripsInvalidUTF8(t *testing.T) {
	client := startServer(t)
	expected := []parse.Sample{{Time: time.Unix(1, 5), Name: "loss", Value: "0.5"}, {Time: time.Unix(2, 0), Name: "l\xffss", Value: "\xfe"}}
	if err := client.Report(t.Context(), "pushed-trial", expected...); err != nil {
		t.Fatal(err)
	}
	actual, err := client.GetSamples(t.Context(), "made-sdd00001")
	if diff := cmp.Diff(expected, actual); err != nil || diff != "" {
		t.Errorf("error %v, difference %s", err, diff)
	}
}
