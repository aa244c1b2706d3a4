package parse

import (
	"strings"
	"testing"
)

// parseCase is some output with what must be read from it. expected is "LABEL: VALUES", or "VALUES" if the label is the name,
// or "ambiguous: LABELS", or empty if nothing must be read.
type parseCase struct{ name, output, expected string }

func newSpecLog(t testing.TB, specs ...MetricSpec) *Log {
	t.Helper()
	format, err := NewFormatForMetrics(specs, nil)
	if err != nil {
		t.Fatal(err)
	}
	return NewLog(format)
}

func parseOutput(t testing.TB, spec MetricSpec, output string) *Log {
	t.Helper()
	return readStream(t, newSpecLog(t, spec), addTimestamps(output, 1), true)
}

func describeReading(l *Log) string {
	switch metric := l.GetSummary().Metrics[0]; {
	case metric.Ambiguous:
		return "ambiguous: " + strings.Join(metric.Labels, ", ")
	case metric.Label != metric.Name && metric.Label != "":
		return metric.Label + ": " + joinValues(l)
	default:
		return joinValues(l)
	}
}

// checkCases also checks that each label works as a name, and that a restart after any line changes nothing.
func checkCases(t *testing.T, cases []parseCase) {
	t.Helper()
	for _, c := range cases {
		spec := MetricSpec{Name: c.name}
		if actual := describeReading(parseOutput(t, spec, c.output)); actual != c.expected {
			t.Errorf("%s in %q:\n  actual %q\nexpected %q", c.name, c.output, actual, c.expected)
			continue
		}
		checkLabelsWorkAsNames(t, c.name, c.output)
		if actual := describeReading(parseWithRestarts(t, spec, c.output, 1)); actual != c.expected {
			t.Errorf("%s in %q, with restarts:\n  actual %q\nexpected %q", c.name, c.output, actual, c.expected)
		}
	}
}

func checkLabelsWorkAsNames(t *testing.T, name, output string) {
	t.Helper()
	for _, label := range parseOutput(t, MetricSpec{Name: name}, output).GetSummary().Metrics[0].Labels {
		pinned := joinValues(parseOutput(t, MetricSpec{Name: name, Label: label}, output))
		named := joinValues(parseOutput(t, MetricSpec{Name: label}, output))
		if pinned == "" || named != pinned {
			t.Errorf("label %q of %.200q gives %.100q when pinned and %.100q as a name", label, output, pinned, named)
		}
	}
}

// parseWithRestarts moves to a new Log through a checkpoint after every lineCount lines.
func parseWithRestarts(t testing.TB, spec MetricSpec, output string, lineCount int) *Log {
	t.Helper()
	lines := strings.SplitAfter(addTimestamps(output, 1), "\n")
	l := newSpecLog(t, spec)
	for end := lineCount; end < len(lines); end += lineCount {
		checkpoint, err := readStream(t, l, strings.Join(lines[max(end-lineCount-1, 0):end], ""), false).Checkpoint(1 << 20)
		if err != nil {
			t.Fatal(err)
		}
		l = newSpecLog(t, spec)
		if err := l.Restore(checkpoint); err != nil {
			t.Fatal(err)
		}
	}
	return readStream(t, l, strings.Join(lines, ""), true)
}

func TestLabels(t *testing.T) {
	checkCases(t, []parseCase{
		{"loss", "Epoch 9 | Train loss: 0.02 | Val loss: 0.9", "Val loss: 0.9"},
		{"loss", "train loss: 0.01 val loss: 0.9", "val loss: 0.9"},
		{"loss", "step 0: train loss 4.27, val loss 4.28\nstep 250: train loss 1.9, val loss 2.1", "val loss: 4.28 2.1"},
		{"loss", "iter 0: loss 4.26, time 30.1ms\nstep 0: train loss 4.27, val loss 4.28", "4.26"},
		{"loss", "Train loss: 0.3", "Train loss: 0.3"},
		{"loss", "val loss: 0.3\ntest loss: 0.4", "ambiguous: val loss, test loss"},
		{"loss", "Generator loss: 1.3, Discriminator loss: 0.4", "ambiguous: Generator loss, Discriminator loss"},
		{"loss", "Generator: loss=1.3\nDiscriminator: loss=0.4", "ambiguous: Generator loss, Discriminator loss"},
		{"loss", "best loss=inf\nloss: 0.7", "0.7"},
		{"loss", "best loss=inf\ntrain loss: 0.7", "train loss: 0.7"},
		{"loss", "train loss 0.2\nval loss 0.5\nBest val loss: 0.5\nValidation loss 0.6\nbest loss: 0.5", "val loss: 0.5 0.6"},
		{"loss", "avg loss: 0.5\nfinal loss: 0.4", "ambiguous: avg loss, final loss"},
		{"loss", "Final loss: 0.4", "Final loss: 0.4"},
		{"l2", "[1]\ttraining's l2: 0.2\tvalid_1's l2: 0.3\n[2]\ttraining's l2: 0.1\tvalid_1's l2: 0.25", "valid_1's l2: 0.3 0.25"},
		{"l2", "[1]\tvalid_0's l2: 0.2\n[1]\tvalid_1's l2: 0.3", "ambiguous: valid_0's l2, valid_1's l2"},
		{"acc", "[train] acc=0.99\n[eval] acc=0.8", "[eval] acc: 0.8"},
		{"Acc", "train Loss: 0.5 Acc: 0.9\nval Loss: 0.6 Acc: 0.8", "val Acc: 0.8"},
		{"loss", "Train Epoch: 1 [640/60000 (1%)]\tloss=2.2\nTest set: Average loss: 0.31, Accuracy: 9/10", "Test Average loss: 0.31"},
		{"loss", "Train Epoch: 1 [0/640 (0%)]\tloss=2.2\nTrain Epoch: 1 [64/640 (10%)]\tloss=2.1", "Train loss: 2.2 2.1"},
		{"loss", "phase=train loss=0.1\nphase=val loss=0.2", "val loss: 0.2"},
		{"loss", `{"loss": 0.1, "split": "train"}` + "\n" + `{"loss": 0.2, "split": "val"}`, "val loss: 0.2"},
		{"loss", `{"train": {"loss": 0.1}, "val": {"loss": 0.2}}`, "val loss: 0.2"},
		{"loss", `{"metrics": {"loss": 0.1}}`, "0.1"},
		{"loss", `{"msg": "a { b", "loss": 0.35}`, "0.35"},
		{"loss", "{\n  \"train\": {\n    \"loss\": 0.1\n  },\n  \"val\": {\n    \"loss\": 0.2\n  }\n}", "val loss: 0.2"},
		{"loss", "Training results:\nloss: 0.1\nacc: 0.9\nValidation results:\nloss: 0.2\nacc: 0.8", "Validation loss: 0.2"},
		{"loss", "loss (train): 0.1, loss (val): 0.2", "val loss: 0.2"},
		{"loss", "loss: 0.1 (train)\nloss: 0.2 (val)", "val loss: 0.2"},
		{"Accuracy", "Accuracy on the training set: 0.99\nAccuracy of the network on the 10000 test images: 54 %", "test Accuracy: 54"},
		{"accuracy", "class 0 accuracy: 0.99\nclass 1 accuracy: 0.5\naccuracy: 0.7", "0.7"},
		{"accuracy", "top 1 accuracy: 0.7\ntop 5 accuracy: 0.9", "ambiguous: top 1 accuracy, top 5 accuracy"},
		{"accuracy", "top-1 accuracy: 0.7\ntop-5 accuracy: 0.9", "ambiguous: top-1 accuracy, top-5 accuracy"},
		{"Acc@1", "Acc@5 0.9\nAcc@1 0.7\nAcc@10 0.95", "0.7"},
		{"mAP50-95", "mAP50-90: 0.9\nmAP50-95: 0.7", "0.7"},
		{"loss", "INFO | train_inner | epoch 001: 100 / 900 loss=5.1\n" +
			"INFO | valid | epoch 001 | valid on 'valid' subset | loss 4.5", "valid loss: 4.5"},
		{"loss", "Epoch(train) [1][10/50] lr: 0.1 loss: 0.5\nEpoch(val) [1][5/5] loss: 0.7", "val loss: 0.7"},
		{"acc", "train_loss: 0.1 acc: 0.99 val_loss: 0.4 acc: 0.8", "val acc: 0.8"},
		{"acc", "acc=0.99 on train, acc=0.8 on the test set", "test acc: 0.8"},
		{"acc", "=== Training ===\nacc 0.99\n=== Validation ===\nacc 0.8", "Validation acc: 0.8"},
		{"acc", "Train\nacc: 0.99\nEvaluating on the test set...\nacc: 0.8", "test acc: 0.8"},
		{"loss", "train_loss=0.1 val_loss=0.2 best_val_loss=0.2", "val_loss: 0.2"},
		{"loss", "train/loss=0.1 val/loss=0.2 test/loss=0.3", "ambiguous: val/loss, test/loss"},
		{"loss", "val_loss=0.2 loss=0.1", "0.1"},
		{"loss", "train_loss=0.1 val_box_loss=0.2 --val_loss=1", ""},
		{"rmse", "[0]\tvalidation_0-rmse:0.1\n[0]\tvalidation_1-rmse:0.2", "ambiguous: validation_0-rmse, validation_1-rmse"},
		{"val_loss", "Training epoch 1 val_loss=0.5\nval_loss=0.4", "0.5 0.4"},
		{"Mean squared error", "Train: Mean squared error: 0.1\nTest: Mean squared error: 0.2", "Test Mean squared error: 0.2"},
	})
}

func TestLabelsOmitWhatChangesBetweenLines(t *testing.T) {
	for _, output := range []string{
		"epoch 1 loss: 0.3", "epoch1 loss: 0.3", "Epoch 1/10 - loss: 0.3", "Epoch [1/10], Step [5/60], loss: 0.3", "[Epoch 3] loss 0.3",
		"INFO:root:loss=0.3", "step 5 lr 0.1 loss 0.3", "2026-01-09 10:00:00,123 - mypackage - INFO - loss: 0.3", "INFO loss=0.3",
		"2026-01-09T10:00:00Z loss=0.3", "[2026-01-09 10:00:00][__main__][INFO] - loss: 0.3", "I0109 10:00:00.1 77 train.py:12] loss=0.3",
		"10:00:00 INFO mypackage: loss=0.3", "[rank0]: loss=0.3", "optimizer=adam loss=0.3", "model: resnet loss: 0.3",
		"Speed: 26.2 samples/sec loss=0.3", "took 3 seconds loss=0.3", "train_acc=0.9 loss=0.3", "Training finished, loss: 0.3",
		"Result: loss=0.3", "Finished with loss: 0.3", "Current loss: 0.3", `[1] "loss: 0.3"`, "Result(loss=0.3)",
		"loss after epoch 3: 0.3",
	} {
		checkCases(t, []parseCase{{"loss", output, "0.3"}})
	}
	spec := MetricSpec{Name: "loss", ParameterValues: []string{"adam", "0.1"}}
	if actual := describeReading(parseOutput(t, spec, "[adam] loss=0.4\nAdam loss=0.3")); actual != "0.4 0.3" {
		t.Errorf("a parameter's value became part of a label: %q", actual)
	}
}

func TestValuesAreWholeTokens(t *testing.T) {
	for token, expected := range map[string]string{
		"470/500 (94%)": "0.94", "9871 / 10000": "0.9871", "0:01:23": "83", "1:02.5": "62.5", "1.5D-03": "1.5e-03", "1.2k": "1200",
		"3M": "3000000", "94%": "94", "12ms": "12", "12.5/s": "12.5", "1,234.5": "1234.5", "1,234,567": "1234567", "−0.5": "-0.5",
		"-nan": "nan", "0.5 +/- 0.1": "0.5", "0.5 ± 0.1": "0.5", "0.5 - val_loss: 1": "0.5", "0.5 / acc 0.3": "0.5", "0.5 *": "0.5",
		"0.5 * best": "0.5", "0.5 - 3s/epoch": "0.5", "0.5 -> saved": "0.5", "0.5 (0.01)": "0.5", "0.": "0.",

		"1,234": "", "0,5": "", "1.234,5": "", "1 234.5": "", "1'234": "", "1_000": "", "1:23": "", "1m30s": "", "1h 20min": "", "5m": "",
		"0.5/0.6": "", "1/0": "", "1/2/2026": "", "2026-01-09": "", "0.5 * mse(x)": "", "0.5*x": "", "1 - acc": "", "1 + 2": "", "2**3": "",
		"1 / n": "", "0.5 -> 0.3": "", "1.5 x 10^-3": "", "1 if x else 2": "", "0x1f": "", "0.warn\n75": "", "1e": "", "3rd": "",
		"1.2 M": "", "1.5 e-3": "", "1 min 30 s": "", "1 day, 2:03:04": "",
	} {
		checkCases(t, []parseCase{{"loss", "loss=" + token, expected}})
	}
	checkCases(t, []parseCase{
		{"test-rmse", "[0]\ttest-rmse:0.51234+0.01021", "0.51234"},
		{"reward", "reward: 987\nreward: 1,234", "987 1234"},
	})
}

func TestDiagnosticsAreNoReports(t *testing.T) {
	const traceback = "Traceback (most recent call last):\n  File \"t.py\", line 3, in <module>\n" +
		"    loss = 0\n    ^^^^\nValueError: bad loss=3\n"
	checkCases(t, []parseCase{
		{"loss", "t.py:6: RuntimeWarning: overflow encountered in square\n  loss = 0.5 * mse(x)\nloss=81.0", "81.0"},
		{"loss", "t.py:6: UserWarning: loss=2 is large\n  loss = 0.5; step()\nloss: 81.0", "81.0"},
		{"loss", "loss: 0.9\n" + traceback + "  loss: 0.8", "0.9 0.8"},
		{"loss", "[rank1]: " + strings.ReplaceAll(traceback, "\n", "\n[rank1]: "), ""},
		{"loss", "╭─── Traceback (most recent call last) ───╮\n│ ❱ 3 │ loss = 0   │\n" +
			"╰───╯\nKeyError: 'x'\nloss=0.4", "0.4"},
		{"loss", "+ loss=3\n+ echo loss=0.3\nloss=0.3", "0.3"},
		{"loss", "Running: python train.py lr=0.1 loss=0.125\nloss: 0.3", "0.3"},
		{"MeanSquaredError", "MeanSquaredError: 0.3", "0.3"},
	})
}

func TestSettingsAreNoReports(t *testing.T) {
	settings := []string{
		"Namespace(loss=1, epochs=2)", "Namespace(lr=0.1, loss=0)", "args: Namespace(loss=0.125)", "TrainConfig(loss=1)",
		"config: {'lr': 0.1, 'loss': 1}", `{"config": {"loss": 1}}`, "Hyperparameters: lr=0.1, loss=1", "Config:\n  lr: 0.1\n  loss: 0.5",
		"TrainingArguments(\nlr=0.1,\nloss=1,\n)", "------ arguments ------\nloss: 1\nlr: 0.1\n",
		"Target loss: 0.01", "model.fit(x, loss=1)",
	}
	for _, setting := range settings {
		checkCases(t, []parseCase{{"loss", setting + "\naccuracy: 0.3", ""}})
	}
	// These could be results, so they count unless the metric is also reported elsewhere.
	settings = append(settings,
		"{'lr': 0.1, 'loss': 1, 'epochs': 2}", "lr: 0.1\nloss: 1\nepochs: 2", "seed: 1\nmodel:\n  loss: 1", "batch_size=32 loss=1",
		"lr=0.1 loss=0", "INFO: loss = 1", "| loss | 1 |", "Trainer(loss=1)", "seed 1\nloss 0.5")
	for _, setting := range settings {
		checkCases(t, []parseCase{
			{"loss", setting + "\nepoch 1 loss: 2.3\nepoch 2 loss: 1.2", "2.3 1.2"},
			{"loss", setting + "\nepoch 1 val loss: 2.3", "val loss: 2.3"},
		})
	}
	checkCases(t, []parseCase{
		{"loss", "batch_size=32 epochs=3 loss=0.5", "0.5"},
		{"loss", "params: {'lr': 0.1} loss: 1", "1"},
		{"loss", "loss: 1\nloss: 0.5", "1 0.5"},
		{"score", "score=17\nmean score: 3.5", "17"},
		{"val_acc", "val_acc=1\n[prefix] val_acc=0.5", "1"},
		{"loss", "step 0 loss: 1\nloss: 0.5", "1 0.5"},
		{"loss", "defaultdict(<class 'float'>, {'loss': 0.3})", "0.3"},
		{"loss", "Params: lr=0.1 -> loss=1", "1"},
		{"loss", "seed: 1\nloss: 0.693\nloss: 0.5", "0.693 0.5"},
		{"eval_loss", "{'eval_loss': 0.5, 'epoch': 1.0}\n{'eval_loss': 0.3, 'epoch': 2.0}\nsummary\n  eval_loss    =   0.6", "0.5 0.3 0.6"},
	})
}

func TestProse(t *testing.T) {
	for _, output := range []string{
		"loss did not improve from 0.3", "loss improved from inf to 0.5", "stopping after loss 3 times", "loss 3 times in a row",
		"train until loss 0.01", "Using loss 2", "loss 1: 0.5", "no improvement in loss: 3 epochs", "loss 0.5 to 0.3",
		"Validation loss decreased (0.5 --> 0.3)", "loss: 0.3, 0.4, 0.5", "computing the loss now\n1 2 3 4",
	} {
		checkCases(t, []parseCase{{"loss", output, ""}})
	}
	checkCases(t, []parseCase{
		{"accuracy", "The accuracy is 0.93", "0.93"},
		{"loss", "Loaded checkpoint with loss: 0.1\nloss: 0.5\nchange in loss: 0.01\nloss is nan, skipping the batch", "0.5"},
	})
}

func TestProgressBars(t *testing.T) {
	bar := func(title, counter, postfix string) string {
		return "\r" + title + " 50%|##  | " + counter + " [00:01<00:00, 9.1it/s" + postfix + "]"
	}
	checkCases(t, []parseCase{
		{"val_loss", bar("Epoch 0:", "9/9", ", val_loss=0.6") + bar("Epoch 1:", "9/9", ", val_loss=0.3") +
			bar("Epoch 2:", "9/9", ", val_loss=0.7"), "0.6 0.3 0.7"},
		{"loss", bar("", "1/9", ", loss=0.1") + bar("", "9/9", ", loss=0.6") +
			bar("", "1/9", ", loss=0.2") + bar("", "9/9", ", loss=0.5"), "0.6 0.5"},
		{"loss", bar("", "1/9", ", loss=0.1") + "\n" + bar("", "9/9", ", loss=0.6") + "\n" + bar("", "9/9", ", loss=0.6") + "\n", "0.6"},
		{"loss", bar("", "9/9", ", loss=0.6") + "\n" + bar("", "0/9", "") + bar("", "9/9", ", loss=0.6") + "\n", "0.6 0.6"},
		{"loss", bar("", "9/9", ", loss=0.1") + "\nepoch 1 loss: 0.5\n" + bar("", "9/9", ", loss=0.2"), "0.5"},
		{"loss", bar("", "3/9", ", loss=0.1") + "epoch 1 loss: 0.5\n", "0.5"},
		{"loss", bar("Epochs:", "0/2", ", loss=0.5") + bar("Epochs:", "1/2", ", loss=0.5") +
			bar("Epochs:", "1/2", ", loss=0.7") + bar("Epochs:", "2/2", ", loss=0.7"), "0.5 0.7"},
		{"loss", "\n" + bar("", "1/2", ", loss=0.1") + "\x1b[A\n" + bar("", "2/2", ", loss=0.6") + "\x1b[A\n" +
			bar("", "1/2", ", loss=0.4") + "\x1b[A", "0.6 0.4"},
		{"loss", bar("Evaluating:", "9/9", ", loss=0.1") + "\ntrain loss: 0.2 val loss: 0.3", "val loss: 0.3"},
		{
			"val_loss", bar("Epoch 0:", "9/9", ", val_loss=0.6") + bar("Epoch 0:", "0/9", ", val_loss=0.6") +
				bar("Epoch 1:", "9/9", ", val_loss=0.6") +
				"\n" + bar("Validation:", "2/2", "") + "\x1b[A" + bar("Epoch 1:", "9/9", ", val_loss=0.4") + "\n", "0.6 0.4",
		},
		{"loss", "Epoch 1/2\n1/2 [====>.....] - loss: 0.1\b\b\r2/2 [==========] - loss: 0.6\n" +
			"Epoch 2/2\n2/2 [==========] - loss: 0.6\n", "0.6 0.6"},
		{"loss", "\x1b[1m1/2\x1b[0m ━━━━━━ 1s/step - loss: 0.1\n2/2 ━━━━━━ 0s 5ms/step - loss: 0.6\n", "0.6"},
		{"loss", "\rEpoch 0 loss=0.9\rEpoch 0 loss=0.6\rEpoch 1 loss=0.3\rEpoch 2 loss=0.7\n", "0.6 0.3 0.7"},
		{"Acc@1", "Test: [ 0/40]  Acc@1:  95.000 ( 95.000)\nTest: [40/40]  Acc@1:  50.000 ( 61.500)", "Test Acc@1: 61.500"},
		{"Loss", "Epoch: [0][1/9] Loss 0.1 (0.1)\nEpoch: [0][8/9] Loss 0.2 (0.6)\nEpoch: [1][8/9] Loss 0.3 (0.5)", "0.6 0.5"},
		{"loss", "Epoch [1/2] loss: 0.5 (0.4)\nEpoch [2/2] loss: 0.3 (0.2)", "0.5 0.3"},
	})
}

func TestTables(t *testing.T) {
	const sections = "----------\n| eval/        |     |\n|    reward    | 20  |\n" +
		"| rollout/     |     |\n|    reward    | 9.5 |\n----------\n"
	const report = "              precision    recall  f1-score   support\n\n           0       1.00      1.00      1.00        50\n" +
		"           1       0.80      0.70      0.75        50\n\n    accuracy                           0.85       100\n" +
		"   macro avg       0.90      0.85      0.88       100\n"
	const detection = "  Epoch  box_loss  Size\n\r    1/2      1.21   640: 100%|##| 1/1 [00:01<00:00,  1.0it/s]\n" +
		"\r  Class     mAP50  mAP50-95): 100%|##| 1/1 [00:01<00:00,  1.0it/s]\n    all      0.88      0.61\n"
	checkCases(t, []parseCase{
		{"val_loss", "epoch 2 | val_loss 0.41 | ppl 1.5", "0.41"},
		{"val_loss", "|    val_loss     | 0.41     |", "0.41"},
		{"test_loss", "┃ Test metric ┃ DataLoader 0 ┃\n│  test_loss  │     0.41     │", "0.41"},
		{"loss", "| loss | 0.41 | 0.52 |", ""},
		{"val_loss", "epoch  train_loss  val_loss\n1      0.52        0.41\nSaving the model\n2      0.4         0.39", "0.41 0.39"},
		{"Loss", "Epoch  Training Loss  Validation Loss\n1  0.5  0.6\n2  0.4  0.55", "Validation Loss: 0.6 0.55"},
		{"loss", "| epoch | loss |\n|---|---|\n| 1 | 0.5 |\n| 2 | nan |", "0.5 nan"},
		{"loss", "epoch loss acc\n1 0.5 0.7\n2 0.4 0.8", "0.5 0.4"},
		{"loss", "epoch  loss  acc\n1  0.5  0.7\nlayer  size  count\n1  64  9", "0.5"},
		{"RMSE", "     RMSE  Rsquared \n0.3312000 0.9100000 ", "0.3312000"},
		{"loss", "$loss\n[1] 0.25", "0.25"},
		{"reward", sections, "ambiguous: eval/reward, rollout/reward"},
		{"eval/reward", sections + sections, "20 20"},
		{"accuracy", report, "0.85"},
		{"macro avg f1-score", report, "0.88"},
		{"f1-score", report, "ambiguous: row 0 f1-score, row 1 f1-score, accuracy f1-score, macro avg f1-score"},
		{"box_loss", detection + detection, "1.21 1.21"},
		{"mAP50-95", detection + detection, "0.61 0.61"},
		{"val_loss", "epoch,step,train_loss,val_loss\n0,9,0.5,\n0,9,,0.6\n1,19,,0.4\n", "0.6 0.4"},
		{"val_loss", "\ufeffval_loss\tepoch\r\n0.6\t0\r\n\t1\r\n0.4\t2\r\n", "0.6 0.4"},
		{"loss", "\"epoch\";\"loss\"\n1;0,512\n2;1,234\n", "0.512 1.234"},
		{"loss", "epoch,split,loss\n1,train,0.1\n1,val,0.6\n", "val loss: 0.6"},
		{"metrics/mAP50(B)", "  epoch,  metrics/mAP50(B),  lr/pg0\n      1,   0.5,  0.01\n", "0.5"},
		{"loss", "epoch,loss\r1,0.5\r2,0.4\r", "0.5 0.4"},
		{"loss", "metric,value\nloss,0.5\n", "0.5"},
	})
}

func TestRelayLinesAreReadWhateverTheName(t *testing.T) {
	for _, name := range []string{
		`accuracy{split="test"}`, "Loss/train", "config/loss", "target loss", "+ x", "a=b", "1", "épreuve (%)",
		"UserWarning: x", "seed", "x/",
	} {
		output := "(nothing has been written)\n" + name + "=1\n" + name + "=1e-05\n" + name + "=NaN\n"
		checkCases(t, []parseCase{{name, output, "1 1e-05 NaN"}})
	}
	l := readStream(t, newSpecLog(t, MetricSpec{Name: "loss"}, MetricSpec{Name: "2 loss"}), addTimestamps("2 loss=1\nloss=2\n", 1), true)
	if actual := joinValues(l); actual != "2" {
		t.Errorf("loss is %q; expected 2", actual)
	}
}
