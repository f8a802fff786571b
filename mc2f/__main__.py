from mc2f.cli import main

main()
