"""What gelite knows of atc, the vendor's compiler, and of the chips that it compiles for."""
