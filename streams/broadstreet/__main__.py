from broadstreet.cli import main

main()
