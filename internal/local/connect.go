package local

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const (
	startTimeout = 2 * time.Minute
	leaveTimeout = 30 * time.Second
)

// Connection keeps the local cluster alive. The cluster stops when the last one closes, however that happens.
type Connection struct {
	// Config reaches the API server.
	Config *rest.Config
	// Started says that this command had to start the cluster, so that no other was connected.
	Started bool
	// IsDetached, if set before ServeWith, marks this command's Session as that of a background process.
	IsDetached    bool
	conn          net.Conn
	ended         chan struct{}
	failed        chan error
	lastRequestID atomic.Int64
	// responses maps the ID of each request that a call waits for to a chan Reply.
	responses sync.Map
}

// Connect joins the cluster of a state directory, and starts it first if no other command has.
// note is called with what the node has to say about this command's pods.
func Connect(ctx context.Context, s State, note func(string)) (*Connection, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("the local cluster does not answer; see %s", s.Path(ClusterLog)))
	defer cancel()
	var started *child
	for {
		c, err := dial(ctx, s, note)
		if err == nil {
			c.Started = started != nil
			started.release()
			return c, nil
		}
		if errors.As(err, new(*VersionError)) {
			started.release()
			return nil, err
		}
		if started == nil {
			if err := checkOpenFileLimit(); err != nil {
				return nil, err
			}
			if started, err = start(s); err != nil {
				return nil, s.explain(err)
			}
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-started.exit():
			started.release()
			return nil, s.Stopped()
		case <-ctx.Done():
			started.release()
			if started != nil {
				<-started.exit()
			}
			return nil, context.Cause(ctx)
		}
	}
}

func dial(ctx context.Context, s State, note func(string)) (*Connection, error) {
	address, err := os.ReadFile(s.Path(AddressFile))
	if err != nil {
		return nil, err
	}
	config, err := s.TLS()
	if err != nil {
		return nil, err
	}
	// The file may be left from a cluster that was killed, and anything may have its port by now.
	const patience = 3 * time.Second
	conn, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: patience}, Config: config}).DialContext(ctx, "tcp", string(address))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	c := &Connection{conn: conn, ended: make(chan struct{}), failed: make(chan error, 1)}
	replies := json.NewDecoder(conn)
	var welcome Reply
	if err = replies.Decode(&welcome); err == nil && welcome.Inode != s.Inode() {
		err = errors.New("the address and the key were copied from a directory whose cluster still runs")
	} else if err == nil && welcome.Version != GetVersion() {
		err = &VersionError{State: s, Cluster: welcome.Version, Command: GetVersion(), DetachedPIDs: welcome.DetachedPIDs}
	} else if err == nil {
		c.Config, err = clientcmd.BuildConfigFromFlags("", s.Path(KubeconfigFile))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	if welcome.Note != "" {
		note(welcome.Note)
	}
	go func() {
		defer close(c.ended)
		for reply := (Reply{}); replies.Decode(&reply) == nil; reply = (Reply{}) {
			switch {
			case reply.ID != 0:
				if response, isAwaited := c.responses.Load(reply.ID); isAwaited {
					response.(chan Reply) <- reply
				}
			case reply.Failure == "":
				note(reply.Note)
			case len(c.failed) == 0: // The first failure ends the command.
				c.failed <- errors.New(reply.Failure)
			}
		}
	}()
	return c, nil
}

// call sends a request, and returns the cluster's response.
func (c *Connection) call(ctx context.Context, request Request) (Reply, error) {
	request.ID = c.lastRequestID.Add(1)
	response := make(chan Reply, 1)
	c.responses.Store(request.ID, response)
	defer c.responses.Delete(request.ID)
	if err := json.NewEncoder(c.conn).Encode(request); err != nil {
		return Reply{}, err
	}
	select {
	case reply := <-response:
		if reply.Error != "" {
			return reply, errors.New(reply.Error)
		}
		return reply, nil
	case <-c.ended:
		return Reply{}, io.ErrUnexpectedEOF
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	}
}

// Provide returns once the cluster serves some kinds of training job.
func (c *Connection) Provide(ctx context.Context, kinds ...string) error {
	_, err := c.call(ctx, Request{Provide: kinds})
	return err
}

// Serve lets the pods of some objects run in this process's SubmitterContext, for as long as the connection
// lasts. With standIn, it does so for whatever no regatta run has submitted.
func (c *Connection) Serve(objects []metav1.Object, standIn bool) error {
	return c.ServeWith(context.Background(), nil, objects, standIn)
}

// ServeWith is Serve with an engine, which runs the pods in their images unless it is nil.
func (c *Connection) ServeWith(ctx context.Context, engine *Engine, objects []metav1.Object, standIn bool) error {
	submitter, err := GetSubmitterContext(ctx)
	if err != nil {
		return err
	}
	host := &Host{
		SubmitterContext: submitter, Version: GetVersion(), PID: os.Getpid(), IsDetached: c.IsDetached,
		SharedGPUs: map[types.UID]string{}, StandIn: standIn, Engine: engine,
	}
	for _, object := range objects {
		host.Objects = append(host.Objects, object.GetUID())
		host.SharedGPUs[object.GetUID()] = object.GetAnnotations()[wellknown.AnnotationSharedGPUs]
	}
	_, err = c.call(ctx, Request{Serve: host})
	return err
}

// SetStopped stops or continues the processes of this command's pods.
func (c *Connection) SetStopped(stopped bool) error {
	return json.NewEncoder(c.conn).Encode(Request{Stopped: &stopped})
}

// Failed delivers the reason why this command's pods cannot run until the user acts.
func (c *Connection) Failed() <-chan error { return c.failed }

// Ended is closed when the connection ends, which before Close means that the cluster has died.
func (c *Connection) Ended() <-chan struct{} { return c.ended }

// Died reports whether the cluster has died. It waits a moment, since a request may notice first.
func (c *Connection) Died() bool {
	select {
	case <-c.ended:
		return true
	case <-time.After(50 * time.Millisecond):
		return false
	}
}

// Close returns once this command's pods have stopped and, if it was the last, the cluster has too.
func (c *Connection) Close() {
	if json.NewEncoder(c.conn).Encode(Request{Leave: true}) == nil {
		select {
		case <-c.ended:
		case <-time.After(leaveTimeout):
		}
	}
	c.conn.Close()
}

// child is a cluster process that this command has started. A nil child never exits.
type child struct {
	stdin  *os.File
	exited chan struct{}
}

// start starts the cluster process, or returns nil if another holds the directory's lock.
func start(s State) (*child, error) {
	lock, err := os.OpenFile(s.Path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	defer lock.Close() // the child's copy keeps it locked
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil //nolint:nilnil // see child
	} else if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(s.Path(ClusterLog), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	stdin, held, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()

	cmd := exec.Command(program, ClusterCommand) //nolint:noctx // it may have to outlive this command
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = string(s), stdin, log, log, []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // a terminal's Ctrl-C is for this command alone
	SetCloseOnExec()
	if err := cmd.Start(); err != nil {
		held.Close()
		return nil, err
	}
	c := &child{held, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // its log says why
		close(c.exited)
	}()
	return c, nil
}

func (c *child) exit() <-chan struct{} {
	if c == nil {
		return nil
	}
	return c.exited
}

func (c *child) release() {
	if c != nil {
		c.stdin.Close()
	}
}

// FatalPrefix starts the line of its log in which the cluster says why it is giving up.
const FatalPrefix = "fatal: "

// Stopped returns the error for a cluster that has ended before its time.
func (s State) Stopped() error {
	log, _ := os.ReadFile(s.Path(ClusterLog))
	if why := cmp.Or(s.Gone(), s.Full(errors.New(string(log)))); why != nil { // neither may show in the log
		return fmt.Errorf("the local cluster stopped: %w", why)
	}
	for line := range strings.Lines(string(log)) {
		if why, ok := strings.CutPrefix(line, FatalPrefix); ok {
			return fmt.Errorf("the local cluster stopped: %s", strings.TrimSpace(why))
		}
	}
	if crash := crashLine.Find(log); crash != nil {
		return fmt.Errorf("the local cluster crashed: %.300s; its log is %s", crash, s.Path(ClusterLog))
	}
	return fmt.Errorf("the local cluster stopped with no error, as it does when it receives a signal; "+
		"run the same command to continue (its log is %s)", s.Path(ClusterLog))
}

// crashLine matches the line that the Go runtime, or etcd's logger, prints before it ends the process.
var crashLine = regexp.MustCompile(`(?m)^(panic: |fatal error: |\{"level":"(fatal|panic)").*`)
