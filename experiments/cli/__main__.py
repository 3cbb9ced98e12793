from feint.experiments.cli import main

main()
