package sanitize

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestLogWriterRemovesEscapeSequences(t *testing.T) {
	var out strings.Builder
	log := NewLogWriter(&out)
	for _, chunk := range []string{"\x1b[1;31mred\x1b[0m\t\x1b]0;title\a 50%\r", "caf\xc3", "\xa9 \x9b \u009b \x1b[", "2J\n\xc3"} {
		if n, err := log.Write([]byte(chunk)); n != len(chunk) || err != nil {
			t.Fatal(n, err)
		}
	}
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	if expected := "red\t�]0;title� 50%\rcafé � � �[2J\n�"; out.String() != expected {
		t.Errorf("expected %q, actual %q", expected, &out)
	}
}

func TestEscapeCSVCellPreventsFormulas(t *testing.T) {
	for text, expected := range map[string]string{
		"=1+1": "'=1+1", "+a": "'+a", "-2+3": "'-2+3", "@SUM(A1)": "'@SUM(A1)", "\t=x": "'\t=x", "\n=x": "'\n=x", "\r=x": "'�=x",
		"-inf": "'-inf", "-0.5": "-0.5", "+1e-5": "+1e-5", "a=b": "a=b", "": "", "\x1b[2J": "�[2J",
	} {
		if actual := EscapeCSVCell(text); actual != expected {
			t.Errorf("%q: expected %q, actual %q", text, expected, actual)
		}
	}
}

func TestJSONWriterEscapesControlCharacters(t *testing.T) {
	var out strings.Builder
	err := json.NewEncoder(NewJSONWriter(&out)).Encode("\x1b\x7f\u009b±")
	if expected := `"\u001b\u007f\u009b±"` + "\n"; err != nil || out.String() != expected {
		t.Errorf("expected %q, actual %q with the error %v", expected, &out, err)
	}
}
