package local

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func checkNoError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func createState(t *testing.T) State {
	t.Helper()
	state, err := Open(t.TempDir(), true)
	checkNoError(t, err)
	return state
}

// startMockCluster answers one connection to a state directory with a welcome.
func startMockCluster(t *testing.T, state State, welcome string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	checkNoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	identity := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	checkNoError(t, certificateErr, keyErr, state.WriteFile(IdentityFile, identity))
	config, err := state.TLS()
	checkNoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	checkNoError(t, err)
	t.Cleanup(func() { listener.Close() })
	checkNoError(t, state.WriteFile(AddressFile, []byte(listener.Addr().String())))
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			fmt.Fprintln(conn, welcome)
		}
	}()
}

func TestConnectRejectsAClusterOfAnotherVersion(t *testing.T) {
	for name, fields := range map[string]string{
		"no version":       "",
		"another protocol": fmt.Sprintf(`,"version":{"protocol":%d,"build":%q}`, protocolVersion+1, GetVersion().Build),
		"another build":    fmt.Sprintf(`,"version":{"protocol":%d,"build":"v0.0.1"}`, protocolVersion),
	} {
		t.Run(name, func(t *testing.T) {
			state := createState(t)
			startMockCluster(t, state, fmt.Sprintf(`{"inode":%q%s}`, state.Inode(), fields))
			checkNoError(t, os.Mkdir(state.Path(lockFile), 0o700)) // This prevents the start of a real cluster.
			_, err := Connect(t.Context(), state, func(string) {})
			if !errors.As(err, new(*VersionError)) || !strings.Contains(err.Error(), "stop every regatta up") {
				t.Errorf("got %v; expected a VersionError that names the fix", err)
			}
		})
	}
}

func TestRepairFormatFileChangesOnlyAStateDirectory(t *testing.T) {
	state := createState(t)
	checkNoError(t, os.Remove(state.Path(formatFile)))
	if repair, err := RepairFormatFile(string(state)); repair != "" || err != nil {
		t.Errorf("got %q, %v for a directory with no etcd", repair, err)
	}
	checkNoError(t, os.MkdirAll(state.Path(EtcdDir, "member"), 0o700), state.WriteFile(lockFile, nil))
	for _, c := range []struct{ content, expectedRepair, expectedContent string }{
		{"absent", "was missing", "1\n"}, {"", "held no version number", "1\n"}, {"2\n", "", "2\n"},
	} {
		if c.content != "absent" {
			checkNoError(t, state.WriteFile(formatFile, []byte(c.content)))
		}
		repair, err := RepairFormatFile(string(state))
		content, readErr := os.ReadFile(state.Path(formatFile))
		checkNoError(t, err, readErr)
		if !strings.Contains(repair, c.expectedRepair) || string(content) != c.expectedContent {
			t.Errorf("for %q, got %q and the content %q", c.content, repair, content)
		}
	}
}

func TestStoppedQuotesACrash(t *testing.T) {
	state := createState(t)
	checkNoError(t, state.WriteFile(ClusterLog, []byte("I0101 starting\npanic: page 7 is invalid\n\ngoroutine 1\n")))
	if message := state.Stopped().Error(); !strings.Contains(message, "crashed: panic: page 7 is invalid;") {
		t.Errorf("got %q", message)
	}
}

func TestStoredContextKeepsEveryByte(t *testing.T) {
	t.Setenv("NOT_UTF8", "\xff")
	state := createState(t)
	expected, err := GetSubmitterContext(t.Context())
	data, marshalErr := json.Marshal(StoredContext{SubmitterContext: expected, Object: corev1.ObjectReference{UID: "1"}})
	checkNoError(t, err, marshalErr, os.Mkdir(state.Path(ContextsDir), 0o700), os.WriteFile(state.GetContextPath("1"), data, 0o600))
	stored, err := state.ReadContext("1")
	checkNoError(t, err)
	if !reflect.DeepEqual(stored.SubmitterContext, expected) {
		t.Error("the context has changed")
	}
	checkNoError(t, state.RemoveContext("1"), state.RemoveContext("1"))
	if _, err := state.ReadContext("1"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v after the removal", err)
	}
}
