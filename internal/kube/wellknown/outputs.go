package wellknown

// LabelOutputClaim marks the pods that must share a node because they mount one claim of output directories. Its value is a
// digest of the claim's name.
const LabelOutputClaim = "regatta.run/output-claim"
