package sidecar

import (
	"encoding/binary"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/regatta-ml/regatta/internal/metrics/proto/tensorboardpb"
)

// The tests encode events without the generated code, so that a wrong field number in event.proto fails them.
const (
	summaryField, valueField                          = 5, 1
	tagField, imageField, tensorField                 = 1, 4, 8
	tensorContentField, floatValField, doubleValField = 4, 5, 6

	// These are whole dtype fields.
	dtypeFloat, dtypeDouble, dtypeInt32 = "\x08\x01", "\x08\x02", "\x08\x03"
	// These are the keys of fields with a fixed size.
	simpleValueKey, unpackedFloatKey, unpackedDoubleKey = "\x15", "\x2d", "\x31"
)

// encodeField encodes a length-delimited field.
func encodeField(number protowire.Number, content ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(content, "")))
}

func encodeFloat32(number float32) string {
	return string(binary.LittleEndian.AppendUint32(nil, math.Float32bits(number)))
}

func encodeFloat64(number float64) string {
	return string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(number)))
}

func frameRecord(data []byte) string { return string(FrameRecord(data)) }

// encodeRecord returns the record of an event with one summary value.
func encodeRecord(tag, valueFields string) string {
	return frameRecord([]byte(encodeField(summaryField, encodeField(valueField, encodeField(tagField, tag), valueFields))))
}

func encodeScalar(tag string, number float32) string {
	return encodeRecord(tag, simpleValueKey+encodeFloat32(number))
}

func formatEncodedScalar(t *testing.T, valueFields string) string {
	t.Helper()
	var value tensorboardpb.Summary_Value
	if err := proto.Unmarshal([]byte(valueFields), &value); err != nil {
		t.Fatal(err)
	}
	return formatScalar(&value)
}

func TestScalarEncodings(t *testing.T) {
	float, double := encodeFloat32(0.1), encodeFloat64(0.1234567890123)
	encodeTensor := func(fields ...string) string { return encodeField(tensorField, fields...) }
	for _, c := range []struct{ name, valueFields, expected string }{
		{"simple value", simpleValueKey + float, "0.1"},
		{"simple value of zero", simpleValueKey + encodeFloat32(0), "0"},
		{"packed float", encodeTensor(dtypeFloat, encodeField(floatValField, float)), "0.1"},
		{"unpacked float", encodeTensor(dtypeFloat, unpackedFloatKey, float), "0.1"},
		{"float content", encodeTensor(dtypeFloat, encodeField(tensorContentField, float)), "0.1"},
		{"packed double", encodeTensor(dtypeDouble, encodeField(doubleValField, double)), "0.1234567890123"},
		{"unpacked double", encodeTensor(dtypeDouble, unpackedDoubleKey, double), "0.1234567890123"},
		{"double content", encodeTensor(dtypeDouble, encodeField(tensorContentField, double)), "0.1234567890123"},
		{"packed vector", encodeTensor(dtypeFloat, encodeField(floatValField, float, float)), ""},
		{"unpacked vector", encodeTensor(dtypeFloat, unpackedFloatKey, float, unpackedFloatKey, float), ""},
		{"vector content", encodeTensor(dtypeFloat, encodeField(tensorContentField, float, float)), ""},
		{"integer content", encodeTensor(dtypeInt32, encodeField(tensorContentField, float)), ""},
		{"image", encodeField(imageField, "\xff\xff"), ""},
	} {
		if actual := formatEncodedScalar(t, c.valueFields); actual != c.expected {
			t.Errorf("%s: got %q, expected %q", c.name, actual, c.expected)
		}
	}
}

func FuzzScalarIsPrintedExactly(f *testing.F) {
	f.Add(7.5e-05)
	f.Fuzz(func(t *testing.T, number float64) {
		floatText := formatEncodedScalar(t, simpleValueKey+encodeFloat32(float32(number)))
		doubleText := formatEncodedScalar(t, encodeField(tensorField, dtypeDouble, encodeField(doubleValField, encodeFloat64(number))))
		float, _ := strconv.ParseFloat(floatText, 32)
		double, _ := strconv.ParseFloat(doubleText, 64)
		if fmt.Sprint(float32(float), double) != fmt.Sprint(float32(number), number) {
			t.Errorf("%v was printed as %s and %s", number, floatText, doubleText)
		}
	})
}

// testdata/write_events.py wrote the files. Each also holds a histogram, an image or text, which must not be printed.
func TestEventFilesOfRealWriters(t *testing.T) {
	for writer, expected := range map[string]string{
		"pytorch":      "[1] loss=0.5\n[2] loss=0\n[3] loss=0.1\n[4] loss=0.1234567890123\n",
		"tensorboardx": "[1] loss=0.5\n[2] loss=0\n",
	} {
		if actual := pollOnce(t, newSource(ModeEvents, filepath.Join("testdata", writer), []string{"loss"}), true); actual != expected {
			t.Errorf("%s: got %q, expected %q", writer, actual, expected)
		}
	}
}

func TestMalformedEventIsSkippedAndInvalidUTF8IsAccepted(t *testing.T) {
	directory := t.TempDir()
	malformed := encodeRecord("loss", simpleValueKey+encodeFloat32(2)+"\xff")
	writeFile(t, filepath.Join(directory, "tfevents"), encodeScalar("l\xffr", 1)+malformed+encodeScalar("loss", 3))
	const expected = "[0] l\xffr=1\n(damaged records were skipped in tfevents)\n[0] loss=3\n"
	if actual := pollOnce(t, newSource(ModeEvents, directory, []string{"loss"}), true); actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func TestEventsAreMatchedByTagAndDirectory(t *testing.T) {
	double := encodeField(tensorField, dtypeDouble, encodeField(tensorContentField, encodeFloat64(0.25)))
	vector := encodeField(tensorField, dtypeFloat, encodeField(tensorContentField, encodeFloat32(0), encodeFloat32(0)))
	content := encodeScalar("acc_top5", 0.9) + encodeScalar("acc", 0.7) + encodeScalar("val/acc", 0.1) +
		encodeRecord("acc", vector) + encodeRecord("loss", double)
	directory := t.TempDir()
	metrics := newSource(ModeEvents, directory, []string{"acc", "test/loss", "train/loss"})
	actual := pollVersions(t, metrics, filepath.Join(directory, "test", "events.out.tfevents.1"), content[:len(content)-9], content)
	if expected := "[0] test/acc_top5=0.9\n[0] test/acc=0.7\n[0] val/acc=0.1\n[0] test/loss=0.25\n"; actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}
