package batch

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/internal/text/indexset"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the flag still overrides this
	m.Run()
}

func template(t testing.TB, fields string) (result Template) {
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestFields(t *testing.T) {
	for fields, want := range map[string]string{
		"arrayRequest: '2-7:2'":                  "arrayRequest: '2-6:2'",
		"arrayRequest: '9, 1-3,2%4'":             "arrayRequest: '1-3,9%4'",
		"arrayRequest: '1-100000'":               "arrayRequest: '1-100000'",
		"arrayRequest: '0-100000'":               "arrayRequest: it has more than 100000 elements",
		"arrayRequest: '1-99999999999999999999'": "arrayRequest: it has more than 100000 elements",
		"arrayRequest: '5-1'":                    `arrayRequest: "5-1" is empty`,
		"arrayRequest: '1-5:0'":                  `arrayRequest: "1-5:0" is empty`,
		"arrayRequest: '%2'":                     "arrayRequest: it has no elements",
		"clockTime: '90'":                        "clockTime: '00:01:30'",
		"clockTime: '5:30'":                      "clockTime: '00:05:30'",
		"clockTime: '360:48:50'":                 "clockTime: '360:48:50'",
		"clockTime: 1h":                          `clockTime: "1h" is not a time`,
		"mem: 2048mb":                            "mem: 2GB, node: 1",
		"mem: '4'":                               `mem: "4" is not an amount`,
		"node: 0, gpu: 0, queue: ''":             "",
		"priority: 10":                           "priority: 10 is out of range",
		"stdoutRedirectPath: '50%.log'":          `stdoutRedirectPath: "%." is no pattern`,

		"variables: '[{Name:a,Value:1},{Name:,Value:}]'":         "variables: '[{Name:a,Value:1}]'",
		"variables: '[ {Name: a, Value: x,y:{z}} ]'":             `variables: '[{"Name":"a","Value":"x,y:{z}"}]'`,
		`variables: '[{"Name":"a", "Value":0.10}]'`:              "variables: '[{Name:a,Value:0.10}]'",
		"variables: '[{Demo:,Test:},{Test:,Demo:}]'":             "variables: it is no list of variables",
		`variables: '[{"Name":"a","Valve":"1"}]'`:                "variables: it is no list of variables",
		`variables: '[{"Name":"a;b","Value":"1"}]'`:              `variables: "a;b" cannot be a variable's name`,
		`variables: '[{"Name":"a","Value":"\u0000"}]', queue: q`: "variables: it has a NUL",
	} {
		j, found := Parse(template(t, "commandLine: x, "+fields))
		if len(found) > 0 && (!strings.HasPrefix(found.String(), want) || want == "") {
			t.Errorf("%s gave %s; want %s", fields, found, want)
		} else if len(found) == 0 {
			if diff := cmp.Diff(template(t, "commandLine: x, "+want), j.Template()); diff != "" {
				t.Errorf("%s: %s", fields, diff)
			}
		}
	}
}

func TestDirectives(t *testing.T) {
	for directives, want := range map[string]string{
		"#SBATCH\u00a0-t\u00a090":            "clockTime: '01:30:00'",
		"#SBATCH--time 1:30":                 "clockTime: '00:01:30'",
		"#SBATCH --time=2-3":                 "clockTime: '51:00:00'",
		"#SBATCH -t2-3:04 # and a comment":   "clockTime: '51:04:00'",
		"#SBATCH --time=UNLIMITED":           "",
		"#SBATCH -N 2 -n 8 -c2 --gres=gpu":   "node: 2, task: 4, thread: 2, gpu: 1",
		"#SBATCH -n 8 --ntasks-per-node=4":   "node: 2, task: 4",
		"#SBATCH -c 4 --mem-per-cpu=512":     "node: 1, thread: 4, mem: 2GB",
		"#SBATCH --nice=2 --no-requeue -p q": "priority: 7, reRunable: false, queue: q",
		`#SBATCH -D "a b" -o 'it\'s #%3a'`:   `packagePath: a b, stdoutRedirectPath: "it's #%3a"`,
		"#SBATCH --export=ALL,a=1,b=$HOME":   `variables: '[{"Name":"a","Value":"1"},{"Name":"b","Value":"$HOME"}]'`,
		"#SBATCH -a 1,3,5%2\r":               "arrayRequest: '1-5:2%2'",

		"#PBS -l walltime=90 -J 1-9:4 -r n -p 3":                   "clockTime: '00:01:30', arrayRequest: '1-9:4', reRunable: false, priority: 3",
		"#PBS -l select=2:ncpus=8:mpiprocs=4:mem=4gb:ngpus=1":      "node: 2, task: 4, thread: 2, mem: 4GB, gpu: 1",
		"#PBS -l nodes=2:ppn=4,mem=8gb":                            "node: 2, task: 4, mem: 4GB",
		"#PBS -j oe -o 5%/^array_index^ -e ignored -V -v a=1,b=2 ": "stdoutRedirectPath: '5%%/%a', variables: '[{Name:a,Value:1},{Name:b,Value:2}]'",

		"#SBATCH -p q\n#SBATCH --mail-type=END": "job.sh:3: #SBATCH --mail-type is not supported",
		"#SBATCH -N 2-4":                        `job.sh:2: -N: "2-4" is not supported`,
		"#SBATCH --gres=gpu:a100:2":             `job.sh:2: --gres: "gpu:a100:2" is not supported`,
		"#SBATCH -N 2 -n 3":                     "job.sh:2: 3 tasks cannot be the same on each of 2 nodes",
		"#SBATCH --export=NONE":                 `job.sh:2: --export: "NONE" is not supported`,
		"#SBATCH --mem=0":                       `job.sh:2: --mem: memory "0" is out of range`,
		"#SBATCH -J 'a":                         "job.sh:2: a quote is not closed",
		"#SBATCH --time":                        "job.sh:2: --time: it needs a value",
		"#SBATCH -N 9999":                       "job.sh:2: node: 9999 is out of range",
		"#PBS -l place=scatter":                 `job.sh:2: -l: the resource "place" is not supported`,
		"#PBS -m abe":                           "job.sh:2: #PBS -m is not supported",
	} {
		s, err := ReadScript("job.sh", []byte("#!/bin/sh\n"+directives+"\nx\n"))
		if strings.HasPrefix(want, "job.sh") || err != nil {
			if !strings.HasPrefix(fmt.Sprint(err), want) || want == "" {
				t.Errorf("%s gave %v; want %s", directives, err, want)
			}
		} else if diff := cmp.Diff(template(t, "jobTemplateName: job.sh, commandLine: x, "+want), s.Template()); diff != "" {
			t.Errorf("%s: %s", directives, diff)
		}
	}
}

func TestADirectiveThatItsSchedulerWouldSkipDrawsAWarning(t *testing.T) {
	s, err := ReadScript("j", []byte("#!/bin/bash\n#SBATCH -t 1\n#PBS -q a\n##SBATCH -p b\n #SBATCH -p d\necho\n#SBATCH -p c\n"))
	if got := fmt.Sprintf("%v %q %.3s", err, s.Queue, s.Warnings); got != `<nil> "" [j:3 j:5 j:7]` {
		t.Error(got)
	}
}

func TestOutputFiles(t *testing.T) {
	for path, want := range map[string]string{"out": "out.%a", "%A_%3a": "%A_%3a", "%j": "%j", "logs/": "logs/%x.o%A.%a", "/dev/null": "/dev/null", "%%a": "%%a.%a"} {
		parsed, _ := parsePath(path)
		if got := (Job{Array: indexset.Set{1, 2}}).Output(parsed, "o").String(); got != want {
			t.Errorf("%s gave %s; want %s", path, got, want)
		}
	}
}

// anyText is full of what a shell, a directive or a list of variables could take for syntax.
var anyText = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
	"a", "é", " ", "\t", "\n", "\r", "'", `"`, `\`, "$", "$(touch hacked)", "`touch hacked`", "#", ",", "=", ";", "*", "~", "%", "},{", "-", "\n#SBATCH -p x\n",
}), 1, 6), func(parts []string) string { return strings.Join(parts, "") })

var anyJob = rapid.Custom(func(t *rapid.T) Job {
	count := func(name string) int64 { return rapid.Int64Range(0, 9).Draw(t, name) }
	line := anyText.Filter(func(text string) bool { return !strings.ContainsAny(text, "\r\n\\%") })
	j := Job{
		Name: line.Draw(t, "name"), Command: rapid.SampledFrom([]string{"x", "a\nb", "#!/bin/bash -l\nx\n"}).Draw(t, "command"), Dir: line.Draw(t, "dir"),
		Seconds: rapid.Int64Range(0, 1e7).Draw(t, "seconds"), KiB: rapid.Int64Range(0, 4).Draw(t, "memory") << rapid.IntRange(0, 27).Draw(t, "shift"),
		Nodes: 1 + count("nodes"), Tasks: count("tasks"), Threads: count("threads"), GPUs: count("GPUs"),
		Priority: rapid.Ptr(rapid.Int64Range(0, 9), true).Draw(t, "priority"), ReRunable: rapid.Ptr(rapid.Bool(), true).Draw(t, "reRunable"),
		Stdout: append(Path{}.plus(line.Draw(t, "stdout")), piece{letter: "a"}),
	}
	if elements := rapid.SliceOf(rapid.IntRange(0, 30)).Draw(t, "array"); len(elements) > 0 {
		j.Array, j.Limit = indexset.New(elements), int(count("limit"))
	}
	for i, value := range rapid.SliceOfN(anyText, 0, 3).Draw(t, "values") {
		j.Variables = append(j.Variables, Variable{fmt.Sprint("v", i), value})
	}
	return j
})

func TestAJobSurvivesItsTemplateAndItsScripts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		j := anyJob.Draw(t, "job")
		same := func(via string, got Job, err any) {
			if diff := cmp.Diff(j.Template(), got.Template()); diff != "" || !slices.Equal(got.Variables, j.Variables) {
				t.Fatalf("by way of %s: %v %s", via, err, diff)
			}
		}
		parsed, found := Parse(j.Template())
		same("a template", parsed, found)
		for _, dialect := range Dialects {
			if dialect == &pbs { // it has no lists, and enters the directory by a command
				j.Array, j.Limit, j.Dir, j.Threads, j.Stdout = nil, 0, "", j.Threads&^1, Path{}.plus("/").plus(j.Stdout[0].text)
			}
			script, err := dialect.Write(j)
			read, readErr := ReadScript("j", []byte(script))
			if err != nil || readErr != nil {
				t.Fatal(script, err, readErr)
			}
			read.Command = strings.Replace(read.Command, "cd \"$PBS_O_WORKDIR\" || exit\n", "", 1)
			same(script, read.Job, nil)
		}
	})
}

func TestTextStaysTextInAWrittenScript(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		value, dir, file := anyText.Draw(t, "value")+"'", "\n"+anyText.Draw(t, "dir"), anyText.Draw(t, "file")
		script, err := slurm.Write(Job{Command: `printf %s "$v"; printf ! >&2`, Dir: dir, Stdout: Path{}.plus(file), Variables: []Variable{{"v", value}}})
		if err != nil || os.MkdirAll(filepath.Join(root, dir), 0o700) != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
		cmd.Dir = root
		out, err := cmd.CombinedOutput()
		got, _ := os.ReadFile(filepath.Join(root, dir, file))
		if read, _ := ReadScript("j", []byte(script)); err != nil || string(got) != value+"!" || read.Queue != "" {
			t.Fatalf("%s\ngave %q, %s %v", script, got, out, err)
		}
	})
}

func FuzzScript(f *testing.F) {
	f.Add("#!/bin/sh\n#SBATCH -a 1-9:2%3 -t 1-2 -o 'a %3a' --export=ALL,a=b --mem=1G -N2 -n4\nx")
	f.Add("#PBS -l select=2:ncpus=4:mem=1gb,walltime=1:2 -J 1-3 -j oe -S /bin/zsh\nx")
	f.Add("#!/bin/sh\n" + exportsMark + "export a='b c' d=$e\nx")
	f.Add(" \n" + exportsMark + "export")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ReadScript("j", []byte(text))
		if err != nil {
			return
		}
		for _, dialect := range Dialects {
			script, err := dialect.Write(s.Job)
			if err != nil || len(script) >= maxText {
				continue
			}
			if again, err := ReadScript("j", []byte(script)); err != nil || !slices.Equal(again.Array, s.Array) || again.Seconds != s.Seconds || again.KiB != s.KiB {
				t.Fatalf("%q was written as %q, which gives %v, %+v", text, script, err, again)
			}
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add("1-10:2,15%3", "12:00:00", "3GB", "out/%x-%04a%%", "[{Name:a,Value:1},{Name:b,Value:x,y}]")
	f.Add("7", "90", "1 kb", "", `[{"Name":"a","Value":"\n"}]`)
	f.Fuzz(func(t *testing.T, array, clock, mem, path, variables string) {
		var stored Template // as the API would have it
		data, _ := json.Marshal(Template{CommandLine: new("x"), Node: new(int64(1)), ArrayRequest: &array, ClockTime: &clock, Mem: &mem, StdoutRedirectPath: &path, Variables: &variables})
		_ = json.Unmarshal(data, &stored)
		j, found := Parse(stored)
		if len(found) > 0 || len(data) > maxText/8 {
			return
		}
		if again, found := Parse(j.Template()); len(found) > 0 || fmt.Sprint(again) != fmt.Sprint(j) {
			t.Fatalf("%+v became %+v: %s", j, again, found)
		}
	})
}
