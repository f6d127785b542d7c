"""The holistic model of Keysers, Motter, Deselaers and Ney (2003)."""
