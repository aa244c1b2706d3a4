package v1alpha1

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// TrialCurves holds a trial's metrics step by step, and how far its logs have been read. It has the
// Trial's name and is owned by it. A trial that printed each metric once has none, since its
// observation says it all.
//
// +genclient
// +resourceName=trialcurves
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=trialcurves,singular=trialcurve
type TrialCurves struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Sources has an entry for each primary pod of the latest attempt. If that attempt has resumed from a checkpoint,
	// its curves start with the values of the earlier ones.
	Sources []Source `json:"sources,omitempty"`
	// Histories has an entry for each primary replica, while an unfinished trial has had several attempts.
	Histories []History `json:"histories,omitempty"`
	// Pushed has an entry for each pod that has reported by the protocol of Katib's DB manager. One
	// with no pod was copied from Katib's database.
	Pushed []Source `json:"pushed,omitempty"`
}

// Counted returns the sources on which a trial's observation rests, given the pods in its status.
func (c *TrialCurves) Counted(pods []string) []Source {
	if len(c.Sources) > 0 {
		return c.Sources
	}
	return slices.DeleteFunc(slices.Clone(c.Pushed), func(s Source) bool { return s.Pod != "" && len(pods) > 0 && !slices.Contains(pods, s.Pod) })
}

// TrialCurvesList is a list of TrialCurves.
//
// +kubebuilder:object:root=true
type TrialCurvesList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TrialCurves `json:"items"`
}

// History is what the controller needs to continue the curves of one replica after a restart of the operator.
type History struct {
	// Replica identifies the replica within its job.
	Replica string `json:"replica,omitempty"`
	// Pods names the pods that have run it, oldest first.
	Pods []string `json:"pods,omitempty"`
	// Attempts has the latest attempt last. Those that have been read to their end are joined into one entry.
	Attempts []Attempt `json:"attempts,omitempty"`
	// JoinedContainerIDs identifies the runs that are part of that entry.
	JoinedContainerIDs []string `json:"joinedContainerIDs,omitempty"`
}

// Attempt is what one or more consecutive runs of a replica's program have reported.
type Attempt struct {
	Source `json:",inline"`
	// HadOutputFiles is set if the run may have found a checkpoint in the trial's output directory.
	HadOutputFiles bool `json:"hadOutputFiles,omitempty"`
	// JoinedCount is the number of other runs that the entry stands for.
	JoinedCount int32 `json:"joinedCount,omitempty"`
}

// Source is what one run of one container has reported.
type Source struct {
	Pod string `json:"pod"`
	// PodUID is set only if the source is pushed.
	PodUID      types.UID `json:"podUID,omitempty"`
	ContainerID string    `json:"containerID"`
	// Cursor is the last line that Curves covers or, if the source is pushed, the time of its last write.
	Cursor Cursor `json:"cursor"`
	// Gap is set if part of the log could not be read.
	Gap bool `json:"gap,omitempty"`
	// Open is set while reports may have been acknowledged that are not here yet.
	Open bool `json:"open,omitempty"`
	// Curves has at most one entry for each metric: the series that counts.
	Curves []Curve `json:"curves,omitempty"`
	// OtherCurves holds the series that matched a metric's name but do not count, such as those of other labels.
	OtherCurves []Curve `json:"otherCurves,omitempty"`
	// ParserState is what the parser needs to continue at Cursor, such as the header of a table. Its format is private.
	ParserState []byte `json:"parserState,omitempty"`
}

// Cursor is a place in a container's log.
type Cursor struct {
	// UnixNano is the latest timestamp read.
	UnixNano int64 `json:"unixNano"`
	// Ties counts the lines read since the first with that timestamp, that one included.
	Ties int64 `json:"ties"`
}

// Curve is one series of a metric.
type Curve struct {
	Name string `json:"name"`
	// Label is the name with the words that qualify it in the output, such as "Val loss".
	Label string `json:"label,omitempty"`
	// Origin is the kind of text that the values were read from: Progress, Prose, Setting or Logged. It is empty for ordinary lines.
	Origin string `json:"origin,omitempty"`
	// Order is the index of the series among those of its metric, by first appearance.
	Order int32 `json:"order,omitempty"`
	// Line is the text that the latest value was read from.
	Line string `json:"line,omitempty"`
	// Min and Max cover every finite value, as printed. They are empty if there is none.
	Min string `json:"min,omitempty"`
	Max string `json:"max,omitempty"`
	// Data holds the points as gzipped CSV: step, Unix nanoseconds, value. Beyond MaxPoints they are
	// evenly thinned, but the latest is always there.
	Data []byte `json:"data"`
	// Recent holds the last finite values, up to 1,000, as big-endian float64. It is set only if Data lacks some points.
	Recent []byte `json:"recent,omitempty"`
	// Counters holds the epoch and the step that the output gave for each point, if any. Its format is private.
	Counters []byte `json:"counters,omitempty"`
}

// CountBytes returns the size of the fields that grow with the output.
func (c *Curve) CountBytes() int { return len(c.Data) + len(c.Recent) + len(c.Counters) + len(c.Line) }

// MaxPoints is the length up to which a curve is whole.
const MaxPoints = 1000

// Point is one reported value.
//
// +kubebuilder:object:generate=false
type Point struct {
	Step  int64 // counts the metric's reports, from 1
	Time  time.Time
	Value string // as printed
}

// SetPoints stores points in Data.
func (c *Curve) SetPoints(points []Point) error {
	rows := make([][]string, len(points))
	for i, p := range points {
		rows[i] = []string{strconv.FormatInt(p.Step, 10), strconv.FormatInt(p.Time.UnixNano(), 10), p.Value}
	}
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	err := errors.Join(csv.NewWriter(zipped).WriteAll(rows), zipped.Close())
	c.Data = data.Bytes()
	return err
}

// Points returns what Data holds.
func (c *Curve) Points() ([]Point, error) {
	const limit = 8 << 20 // far above any curve that we write
	unzipped, err := gzip.NewReader(bytes.NewReader(c.Data))
	if err != nil {
		return nil, fmt.Errorf("curve %q: %w", c.Name, err)
	}
	reader := csv.NewReader(io.LimitReader(unzipped, limit))
	reader.FieldsPerRecord = 3
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("curve %q: %w", c.Name, err)
	}
	points := make([]Point, len(rows))
	for i, row := range rows {
		step, stepErr := strconv.ParseInt(row[0], 10, 64)
		nanos, timeErr := strconv.ParseInt(row[1], 10, 64)
		if err := errors.Join(stepErr, timeErr); err != nil {
			return nil, fmt.Errorf("curve %q: %w", c.Name, err)
		}
		points[i] = Point{step, time.Unix(0, nanos), row[2]}
	}
	return points, nil
}
