package version

// Level is the newest set of commands and stored formats that this build knows. It reads every earlier one too.
//
// A cluster uses only what belongs to its own level, which stays where it is until an operator
// finalizes an upgrade. So a release that stores anything that an earlier one would refuse or
// overlook raises this number: see docs/upgrade.md.
const Level = 1
