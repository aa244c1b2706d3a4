package parse

import "testing"

func TestLoggedValuesSupersedePrintedOnes(t *testing.T) {
	checkCases(t, []parseCase{
		{"loss", "loss=9\nwandb.log {\"loss\": 1e-09}\nloss=9\nwandb.log {\"a\": 1, \"loss\": \"nan\"}\nwandb: loss 0.0\n", "1e-09 nan"},
		{"loss", "\r 50%|## | 1/2 [00:01<00:01, 1.0it/s, loss=9]wandb.log {\"loss\": 0.5}\n", "0.5"},
		{"Top 1 (val)", "wandb.log {\"Top 1 (val)\": 7}\n", "7"},
		{"loss", "wandb.log {\"accuracy\": 1}\nloss=0.5\n", "0.5"},
		{"loss", "wandb.log {\"loss\": \"high\"}\n", ""},
	})
}
