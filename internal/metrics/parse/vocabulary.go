package parse

import (
	"slices"
	"strings"
)

// The vocabulary of qualifiers is open: any word before a name qualifies it, unless one of these sets excludes it.
// All entries are in lower case.
var (
	// counterWords name what a training loop counts.
	counterWords = newWordSet(`epoch ep e step steps global_step iter iteration iterations it itr batch episode round update updates
		generation timesteps`)
	// identifierWords are followed by a number that identifies a process or a run.
	identifierWords = newWordSet("rank gpu cuda worker node pid trial run seed job process thread version")
	// indexWords are followed by a number that distinguishes metrics, as in "top 5 accuracy".
	indexWords = newWordSet("top class task layer head label fold split")

	logLevelWords = newWordSet("info debug warn warning error critical fatal notice trace verbose")
	// neutralWords do not indicate which series a value belongs to.
	neutralWords = newWordSet(`current cur result results metric metrics summary stats statistics scores status progress log logs
		logger root main __main__ trainer output stdout stderr message msg data record extra values set dataset report
		performance history wandb tensorflow absl all overall ok end am pm utc gmt cet cest est edt pst pdt cst jst ist`)
	abbreviations = newWordSet("avg. val. valid. eval. max. min. abs. rel. adj.")
	unitWords     = newWordSet("s ms us ns sec secs second seconds mins minutes h hours kb mb gb mib gib samples examples images tokens")

	// proseWords show that the name after them is part of a sentence.
	proseWords = newWordSet(`a an the this that its our my your and or but with has have had is was are were be got gave gives get
		at as so now then new achieved reached obtained yields returned finished completed complete done ended saved stopped
		converged trained evaluated tested improved found successfully epochs steps iterations batches`)
	// relationWords show that the value after the name is something else than the metric, as in "change in loss: 0.01".
	relationWords = newWordSet("in of on for by from to than per about over")
	// conditionWords show that the value after the name is hypothetical.
	conditionWords = newWordSet("if when until unless while after before once below above use using")
	// recallWords show that a line repeats a value that was measured earlier.
	recallWords = newWordSet("loaded loading resumed resuming restored restoring")
	// gerundQualifiers are the words in -ing that qualify a name. The others are verbs.
	gerundQualifiers = newWordSet("running moving rolling ranking embedding matching hamming clustering denoising smoothing")
	// phaseEventWords after "training" or "evaluation" make it an event instead of the subject of the metrics that follow.
	phaseEventWords = newWordSet("finished complete completed done ended took time stopped started")

	// splitKeys have a data split as their value, as in "phase=val".
	splitKeys = newWordSet("split phase mode stage subset set dataset partition")
	// choiceKeys have a word as their value, as in "optimizer: adam".
	choiceKeys = newWordSet(`model optimizer optimiser optim opt activation act arch architecture backbone scheduler schedule kernel
		solver dataset device mode method criterion algorithm algo name type status penalty booster env run trial experiment`)
	// settingKeys occur in a configuration, and seldom next to a measurement.
	settingKeys = newWordSet(`epochs num_epochs n_epochs max_epochs num_train_epochs max_steps max_iter max_iters batch_size batchsize
		seed random_state optimizer weight_decay momentum dropout num_workers output_dir data_dir n_estimators max_depth
		hidden_size num_layers patience`)
	// targetWords qualify a value that was chosen instead of measured.
	targetWords = newWordSet("target goal threshold desired required")
	// resultWords in a heading show that it does not introduce a configuration, as in "Results for these parameters:".
	resultWords = newWordSet("result results metrics score scores performance")
	// interpreterWords start a command line.
	interpreterWords = newWordSet("python torchrun bash sh rscript julia accelerate deepspeed mpirun srun")
)

// configurationSuffixes end the words that introduce a configuration, such as "Namespace" and "TrainingArguments".
var configurationSuffixes = strings.Fields(`namespace config configs configuration cfg args arguments argv params parameters
	options opts settings flags overrides overriding`)

const (
	maxWordLength     = 32
	maxQualifierCount = 3 // of the words directly before a name
)

type wordSet map[string]bool

func newWordSet(words string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func isConfigurationWord(lower string) bool {
	return slices.ContainsFunc(configurationSuffixes, func(suffix string) bool { return strings.HasSuffix(lower, suffix) })
}

func isSplitWord(lower string) bool { return splitWords[lower] != "" }

// isNumberedCounter reports whether a word is a counter or an identifier with its number, such as "epoch3" or "rank_0".
func isNumberedCounter(lower string) bool {
	stem := strings.TrimRight(lower, "0123456789/")
	if len(stem) == len(lower) {
		return false
	}
	stem = strings.TrimRight(stem, "_-")
	return counterWords[stem] || identifierWords[stem] || len(stem) == 1 && isOneOf(stem[0], "iwt") // also glog's I0109 and ISO's T15
}

// isPlainWord reports whether a word has the form of a qualifier: it is no number, path, module or numbered counter.
func isPlainWord(lower string) bool {
	if lower == "" || len(lower) > maxWordLength || !isLetter(lower[0]) {
		return false
	}
	if !strings.ContainsAny(lower, "./0123456789") {
		return true
	}
	return !strings.ContainsAny(strings.TrimSuffix(lower, "."), "./") && !isNumberedCounter(lower) && !isDigest(lower)
}

// isDigest reports whether a word is more like a generated identifier than a name: it has many digits, or hexadecimal ones.
func isDigest(word string) bool {
	const maxDigitCount = 4
	digitCount := countDigits(word)
	isHexadecimal := digitCount > 0 && len(word) >= 6 && strings.Trim(word, "0123456789abcdef-") == ""
	return digitCount > maxDigitCount || isHexadecimal
}

func countDigits(text string) int {
	count := 0
	for _, c := range []byte(text) {
		if isDigit(c) {
			count++
		}
	}
	return count
}

func isVerb(lower string) bool {
	return len(lower) > 5 && strings.HasSuffix(lower, "ing") && !gerundQualifiers[lower] && !isSplitWord(lower)
}

func isSentenceWord(lower string) bool {
	return proseWords[lower] || relationWords[lower] || conditionWords[lower] || recallWords[lower]
}

// isQualifierWord reports whether a word can distinguish two series of a metric.
func isQualifierWord(lower string) bool {
	isNoise := logLevelWords[lower] || neutralWords[lower] || unitWords[lower]
	return isPlainWord(lower) && !isNoise && !isSentenceWord(lower) && !isVerb(lower)
}
