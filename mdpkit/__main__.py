from mdpkit.cli import main

main()
